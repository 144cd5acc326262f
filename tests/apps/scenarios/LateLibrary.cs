using System.Runtime.InteropServices;
using System.Threading;

/// <summary>Loads the copy of libhelper.so at args[0], but runs its code only after a line on stdin.</summary>
static class LateLibrary
{
    static unsafe void Run(string[] args)
    {
        var spin = (delegate* unmanaged<long, void>)NativeLibrary.GetExport(NativeLibrary.Load(args[0]), "helper_spin");
        Stage.Ready();
        Stage.Listen();
        Stage.Start(() =>
        {
            for (; ; Thread.Sleep(4))
                spin(1_000_000);
        });
        while (Stage.Listen() != null) { }
    }
}
