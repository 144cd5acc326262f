using System;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>Loads the copies of libhelper.so in args, but runs their code only after a line on stdin.</summary>
static class LateLibrary
{
    static unsafe void Run(string[] args)
    {
        var spins = Array.ConvertAll(args, path => NativeLibrary.GetExport(NativeLibrary.Load(path), "helper_spin"));
        Stage.Ready();
        Stage.Listen();
        Stage.Start(() =>
        {
            for (int i = 0; ; i = (i + 1) % spins.Length, Thread.Sleep(4))
                ((delegate* unmanaged<long, void>)spins[i])(1_000_000);
        });
        while (Stage.Listen() != null) { }
    }
}
