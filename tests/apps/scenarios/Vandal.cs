using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

/// <summary>
/// Vandal threads|code-map|code-headers|methods garbage|cycles FILE overwrites that part of its runtime
/// once FILE exists, and prints an empty line. A thread then spins in native code under Bridge,
/// Victim.Outer and Victim.Inner. It needs .NET 9, for the offsets, and DOTNET_TieredCompilation=0.
/// </summary>
static unsafe class Vandal
{
    const int CodeMapInDacTable = 0, ThreadStoreInDacTable = 16;
    const int FirstLinkInStore = 160, ModeInThread = 4, LinkInThread = 112;
    const int CodeMapLevels = 5, CodeMapFanOut = 256;
    const int MethodInHeader = 24, DictionariesInType = 48;
    const long Pause = 20_000_000, Forever = 3_600_000_000_000;
    const BindingFlags Hidden = BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;

    static volatile bool waiting, maySpin, spinning;

    readonly struct Damage(long address, long value)
    {
        public readonly long Address = address, Value = value;
    }

    static void Run(string[] args)
    {
        Func<long, int> bridge = MakeBridge();
        bridge(0);
        Helper.Sleep(0);
        spinning = false;
        Thread spinner = Stage.Start(() =>
        {
            waiting = true;
            while (!maySpin)
                Helper.Sleep(Pause);
            bridge(Forever);
        });
        long thread = (nint)typeof(Thread).GetField("_DONT_USE_InternalThread", Hidden).GetValue(spinner);
        // Code must be damaged before a profiler has seen it run, but a Thread only once it is not needed.
        maySpin = args[0] == "threads";
        while (!waiting || maySpin != spinning || *(int*)(thread + ModeInThread) != 0)
            Thread.Sleep(1);

        bool cycles = args[1] == "cycles";
        var random = new Random(1);
        Damage[] plan = args[0] == "methods" && cycles
            ? [MakeTypeItsOwnArgument()]
            : [.. from structure in Find(args[0], thread)
                  from word in Enumerable.Range(0, structure.Words)
                  select new Damage(structure.Address + 8 * word,
                                    cycles ? structure.Address : Garbage(random, structure.Address))];
        byte* cue = (byte*)Marshal.StringToCoTaskMemUTF8(args[2]);
        access(cue, 0);
        write(1, null, 0);
        Stage.Ready();

        // From here on, only calls that have been made before: any other would need the runtime.
        while (access(cue, 0) != 0)
            Helper.Sleep(Pause);
        foreach (Damage damage in plan)
            *(long*)damage.Address = damage.Value;
        maySpin = true;
        byte emptyLine = (byte)'\n';
        write(1, &emptyLine, 1);
        while (true)
            Helper.Sleep(Forever);
    }

    [DllImport("libc")]
    static extern int access(byte* path, int mode);

    [DllImport("libc")]
    static extern nint write(int descriptor, byte* bytes, nint size);

    /// <summary>Dynamic code can be freed, so a profiler must consult the code map each time.</summary>
    static Func<long, int> MakeBridge()
    {
        var method = new DynamicMethod("Bridge", typeof(int), [typeof(long)], typeof(Vandal), true);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Call, typeof(Victim<int>).GetMethod("Outer", Hidden));
        il.Emit(OpCodes.Neg);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<long, int>>();
    }

    /// <summary>Some of it can be followed, since a reader stops at the first pointer that cannot.</summary>
    static long Garbage(Random random, long near) =>
        random.Next(2) == 0 ? random.NextInt64() : near + 8 * random.Next(-64, 64);

    static IEnumerable<(long Address, int Words)> Find(string part, long thread) => part switch
    {
        "threads" => [(thread, 4), (thread + LinkInThread, 1),
                      (Word(Word(Variable(ThreadStoreInDacTable)) + FirstLinkInStore), 1)],
        "code-map" => Fragments(Variable(CodeMapInDacTable), CodeMapLevels).Select(at => (at, 4)),
        "code-headers" => Victims().Select(method => (CodeHeader(method), 6)),
        "methods" => Victims().Select(method => ((long)method.Value, 1))
                              .Append((typeof(Victim<int>).TypeHandle.Value, 7)),
        _ => throw new ArgumentException(part),
    };

    static long Word(long address) => *(long*)address;

    static long Variable(int index)
    {
        nint runtime = NativeLibrary.Load(RuntimeEnvironment.GetRuntimeDirectory() + "libcoreclr.so");
        return Word(NativeLibrary.GetExport(runtime, "g_dacTable") + 8 * index);
    }

    static IEnumerable<long> Fragments(long node, int levels) => levels == 0
        ? [node]
        : Enumerable.Range(0, CodeMapFanOut).Select(i => Word(node + 8 * i) & ~1).Where(child => child != 0)
                    .SelectMany(child => Fragments(child, levels - 1));

    static IEnumerable<RuntimeMethodHandle> Victims() =>
        new[] { "Outer", "Inner" }.Select(name => typeof(Victim<int>).GetMethod(name, Hidden).MethodHandle);

    static long CodeHeader(RuntimeMethodHandle method)
    {
        const ushort JumpThroughMemory = 0x25ff;
        long code = method.GetFunctionPointer();
        if (*(ushort*)code == JumpThroughMemory)
            code = Word(code + 6 + *(int*)(code + 2));
        long header = Word(code - 8);
        return Word(header + MethodInHeader) == method.Value ? header : throw new Exception("no code header");
    }

    static Damage MakeTypeItsOwnArgument()
    {
        long type = typeof(Victim<int>).TypeHandle.Value;
        return new Damage(Word(Word(type + DictionariesInType)), type);
    }

    static class Victim<T>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        internal static int Outer(long nanoseconds) => Inner(nanoseconds) + 1;

        [MethodImpl(MethodImplOptions.NoInlining)]
        static int Inner(long nanoseconds)
        {
            spinning = true;
            Helper.Spin(nanoseconds);
            return 1;
        }
    }
}
