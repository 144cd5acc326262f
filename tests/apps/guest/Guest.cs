// A small NativeAOT program, and a library for a C host. It allocates nothing once it runs, so it never has a GC.

using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Guest
{
    static volatile int counter;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Main()
    {
        Console.WriteLine("ready");
        Hang();
        counter = 0;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Hang()
    {
        while (true)
            counter++;
    }

    /// <summary>Starts the runtime.</summary>
    [UnmanagedCallersOnly(EntryPoint = "guest_start")]
    static void Start() => counter = 0;

    [UnmanagedCallersOnly(EntryPoint = "guest_hang")]
    static void Enter()
    {
        Hang();
        counter = 0;
    }
}
