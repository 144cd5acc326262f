using System.Runtime.InteropServices;
using System.Threading;

/// <summary>When told to, stops letting its own user debug it.</summary>
static class Undumpable
{
    const int SetDumpable = 4;

    [DllImport("libc", EntryPoint = "prctl")]
    static extern int Control(int option, nint value);

    static void Run(string[] args)
    {
        Stage.Ready();
        Stage.Listen();
        Stage.Say(Control(SetDumpable, 0));
        Thread.Sleep(Timeout.Infinite);
    }
}
