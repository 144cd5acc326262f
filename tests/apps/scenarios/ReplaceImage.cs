using System.Runtime.InteropServices;

/// <summary>On the test's word, becomes the command in args by exec.</summary>
static class ReplaceImage
{
    [DllImport("libc")]
    static extern int execvp(string file, string[] arguments);

    static void Run(string[] args)
    {
        Stage.Ready();
        Stage.Listen();
        execvp(args[0], [.. args, null]);
    }
}
