using System.IO;
using System.Runtime.CompilerServices;

/// <summary>Spends its time in the kernel's vfs_read, under ReadZeros.Fill.</summary>
static class ReadZeros
{
    static void Run(string[] args)
    {
        using var zeros = new FileStream("/dev/zero", FileMode.Open, FileAccess.Read, FileShare.ReadWrite, 0);
        var buffer = new byte[4 << 20];
        Stage.Ready();
        while (true)
            Fill(zeros, buffer);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Fill(Stream zeros, byte[] buffer) => zeros.ReadExactly(buffer);
}
