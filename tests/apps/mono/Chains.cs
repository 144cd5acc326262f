// Workloads whose call chains are known, besides those of ../scenarios/CommonChains.cs.

using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

public static unsafe partial class Chains
{
    const MethodImplOptions Optimized = Kept; // Mono optimizes all code

    static readonly IShape[] shapes = { new Square(), new Circle(), new Line() };
    static readonly Comparer comparer = Compare;

    static readonly Dictionary<string, Action> chains = new()
    {
        ["small"] = Small,
        ["sort"] = Sort,
        ["recursion"] = Recursion,
        ["throw"] = Catch,
        ["null"] = CatchNull,
        ["finally"] = Protected,
        ["stackalloc"] = LargeFrame,
        ["stubs"] = Dispatch,
        ["signal"] = Signal,
        ["collected"] = Small,
        ["generic"] = Generic,
        ["library"] = Library,
        ["dynamic"] = Dynamic,
        ["emitted"] = Emitted,
        ["churn"] = Churn,
        ["domains"] = Domains,
        ["unloading"] = Unloading,
        ["crash"] = Crash,
    };

    public static void Run(string name, long nanoseconds)
    {
        collecting = name == "collected";
        var collector = new Thread(Collect);
        collector.Start();
        Repeat(chains[name], nanoseconds);
        collecting = false;
        collector.Join();
    }

    [MethodImpl(Kept)]
    static void Repeat(Action chain, long nanoseconds)
    {
        while (Helper.ThreadCpuNanoseconds() < nanoseconds)
            chain();
    }

    delegate int Comparer(int* left, int* right);

    [DllImport("helper", EntryPoint = "helper_sort")]
    static extern void NativeSort(int* values, UIntPtr count, Comparer compare);

    [MethodImpl(Kept)]
    static void Sort()
    {
        const int count = 1000;
        int* values = stackalloc int[count];
        for (int i = 0; i < count; i++)
            values[i] = i * 7919 % count;
        NativeSort(values, (UIntPtr)count, comparer);
    }

    [MethodImpl(Kept)]
    static int Compare(int* left, int* right) => *left - *right + (int)(Work(20) & 0);

    [MethodImpl(Kept)]
    static long Allocate(int size)
    {
        byte* bytes = stackalloc byte[size];
        bytes[size / 2] = (byte)Work(100_000);
        return bytes[sink & 1023];
    }

    sealed class Square : IShape
    {
        [MethodImpl(Kept)]
        public int Corners() => 4 + (int)(Work(3) & 0);
    }

    sealed class Circle : IShape
    {
        [MethodImpl(Kept)]
        public int Corners() => 0 + (int)(Work(3) & 0);
    }

    struct Line : IShape
    {
        [MethodImpl(Kept)]
        public int Corners() => 2 + (int)(Work(3) & 0);
    }

    [MethodImpl(Kept)]
    static void Dispatch()
    {
        var box = new Box();
        for (int i = 0; i < 50_000; i++)
        {
            IShape shape = shapes[i % shapes.Length];
            sink += shape.Corners();
            box.Content = shape;
        }
    }

    static class Holder<T>
    {
        [MethodImpl(Kept)]
        public static long Pass<U>(T first, U second) => Work(2000) + new List<U> { second }.Count;
    }

    // The first call runs shared code, and the second has code of its own.
    [MethodImpl(Kept)]
    static void Generic() => sink += Holder<string>.Pass("", new object()) + Holder<int>.Pass(1, 2.0);

    sealed class Backwards : IComparer<string>
    {
        [MethodImpl(Kept)]
        public int Compare(string left, string right) => string.CompareOrdinal(right, left);
    }

    // mscorlib's precompiled code calls back into this program's.
    [MethodImpl(Kept)]
    static void Library()
    {
        var words = new string[500];
        for (int i = 0; i < words.Length; i++)
            words[i] = (i * 7919 % words.Length).ToString();
        Array.Sort(words, new Backwards());
    }

    delegate long Emission(List<int>[] lists, ref Guid id);

    static readonly Type[] parameters = { typeof(List<int>[]), typeof(Guid).MakeByRefType() };
    static Emission dynamic, emitted;

    static void EmitCall(ILGenerator il, string callee)
    {
        il.Emit(OpCodes.Ldc_I4, 100_000);
        il.Emit(OpCodes.Call, typeof(Chains).GetMethod(callee));
        il.Emit(OpCodes.Not);
        il.Emit(OpCodes.Ret);
    }

    static Emission MakeDynamic(string name, string callee)
    {
        var method = new DynamicMethod(name, typeof(long), parameters, typeof(Chains));
        EmitCall(method.GetILGenerator(), callee);
        return (Emission)method.CreateDelegate(typeof(Emission));
    }

    static Emission MakeEmitted()
    {
        TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new("Made"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Made").DefineType("Shop.Proxy", TypeAttributes.Public);
        EmitCall(type.DefineMethod("Forward", MethodAttributes.Public | MethodAttributes.Static, typeof(long),
            parameters).GetILGenerator(), nameof(Work));
        return (Emission)type.CreateType().GetMethod("Forward").CreateDelegate(typeof(Emission));
    }

    [MethodImpl(Kept)]
    static void Dynamic()
    {
        Guid id = default;
        sink += (dynamic ??= MakeDynamic("Compiled", nameof(Work)))(null, ref id);
    }

    [MethodImpl(Kept)]
    static void Emitted()
    {
        Guid id = default;
        sink += (emitted ??= MakeEmitted())(null, ref id);
    }

    [MethodImpl(Kept)]
    public static long Odd(int rounds) => Work(rounds) + 1;

    [MethodImpl(Kept)]
    public static long Even(int rounds) => Work(rounds) + 2;

    // Each method is freed before the next is made, and its name says what it calls.
    [MethodImpl(Kept)]
    static void Churn()
    {
        var maker = new Thread(() => RunOnce(new Random().Next(2) == 0 ? nameof(Odd) : nameof(Even)));
        maker.Start();
        maker.Join();
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    static void RunOnce(string callee)
    {
        Guid id = default;
        Emission method = MakeDynamic($"Calls{callee}", callee);
        for (int i = new Random().Next(1000); i > 0; i--)
            sink += method(null, ref id);
    }

    [MethodImpl(Kept)]
    static void Domains()
    {
        domain ??= AppDomain.CreateDomain("guest");
        domain.DoCallBack(InDomain);
    }

    static AppDomain domain;

    [MethodImpl(Kept)]
    static void InDomain() => sink += Work(5_000_000);

    // Each domain is unloaded before the next is made, and runs one of two methods of the same size.
    [MethodImpl(Kept)]
    static void Unloading()
    {
        AppDomain passing = AppDomain.CreateDomain("passing");
        passing.DoCallBack(new Random().Next(2) == 0 ? Spins : Counts);
        AppDomain.Unload(passing);
    }

    [MethodImpl(Kept)]
    static void Spins()
    {
        for (int i = new Random().Next(100); i > 0; i--)
            Helper.Spin(1_000_000);
    }

    [MethodImpl(Kept)]
    static void Counts()
    {
        for (int i = new Random().Next(100); i > 0; i--)
            Helper.Count(1_000_000);
    }

    [DllImport("libc", EntryPoint = "abort")]
    static extern void Abort();

    [MethodImpl(Kept)]
    static void Crash() => Abort(); // the crash
}
