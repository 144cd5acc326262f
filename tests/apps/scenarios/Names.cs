// Every kind of method that has a name to get wrong. Each takes a Func<int>, calls it and uses
// the result, so that it is on the stack for as long as the caller likes.

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Naming;

using Caller = Func<Func<int>, int>;

/// <summary>
/// Parks one thread in each kind of method, and says "KIND THREAD" for each before it is ready.
/// Given a copy of this assembly, it adds the kinds that are loaded or made at run time.
/// </summary>
static class NameZoo
{
    static void Run(string[] args)
    {
        Park("signature", Signatures.CallEverything);
        Park("generic", inner => new Outer<int>.Inner<(string, DayOfWeek)>().Call(1.0, inner));
        Park("shared", inner => new Outer<string>.Inner<Guid>().Call("", inner));
        Park("derived", inner => new Derived<long>().Call(inner));
        Park("lambda", Generated.Lambda);
        Park("local", Generated.Local);
        Park("iterator", inner => Generated.Iterate(inner).First());
        Park("async", inner => Generated.Await(inner).Result);
        Park("catch", Funclets.Catch);
        Park("filter", Funclets.Filter);
        Park("library", inner => new List<string> { "" }.ConvertAll(_ => (object)inner()).Count);
        Park("stub", Interop.Sort);
        if (args.Length > 0)
        {
            byte[] image = File.ReadAllBytes(args[0]);
            Park("dynamic", Make.Dynamic("Made 1"));
            Park("expression", Make.Compiled());
            Park("emitted", Make.Emitted("Call", AssemblyBuilderAccess.Run));
            Park("emitted-collectible", Make.Emitted("CallBriefly", AssemblyBuilderAccess.RunAndCollect));
            Park("file", Make.Find(new AssemblyLoadContext("").LoadFromAssemblyPath(args[0])));
            Park("bytes", Make.Find(Assembly.Load(Make.Renumber(image, 1))));
            Park("collectible", Make.Collectible(Make.Renumber(image, 2)));
        }
        Stage.Ready();
        Thread.Sleep(Timeout.Infinite);
    }

    static void Park(string kind, Caller caller)
    {
        var arrived = new SemaphoreSlim(0);
        Thread thread = Stage.Start(() =>
        {
            caller(() =>
            {
                Stage.Say($"{kind} {Helper.ThreadId()}");
                arrived.Release();
                Thread.Sleep(Timeout.Infinite);
                return 0;
            });
            GC.KeepAlive(caller);
        });
        arrived.Wait();
        while (!thread.ThreadState.HasFlag(ThreadState.WaitSleepJoin))
            Thread.Sleep(1);
    }
}

/// <summary>
/// Makes a method of the kind args[0], runs it for args[1] microseconds, lets it be freed, and so on.
/// The method's number ends its name, and its remainder by 5 is the count of Descend frames above it.
/// </summary>
static class NameChurn
{
    static Caller kept;

    static void Run(string[] args)
    {
        long nanoseconds = long.Parse(args[1]) * 1000;
        byte[] image = File.ReadAllBytes(typeof(NameChurn).Assembly.Location);
        Func<int, Caller> make = args[0] switch
        {
            "dynamic" or "dynamic-beside-one" => number => Make.Dynamic($"Call{number:D4}"),
            "emitted" => number => Make.Emitted($"Call{number:D4}", AssemblyBuilderAccess.RunAndCollect),
            _ => number => Make.Collectible(Make.Renumber(image, number)),
        };
        // A method that stays keeps its code heap, so that the others take turns within it.
        kept = args[0] == "dynamic-beside-one" ? Make.Dynamic("Kept") : null;
        kept?.Invoke(() => 0);
        for (int number = 0; ; number++)
        {
            Descend(number % 5, () => make(number % 10_000)(() => Spin(nanoseconds)));
            for (int i = 0; i < 3; i++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
            if (number == 0)
                Stage.Ready();
        }
    }

    [MethodImpl(NoInlining)]
    static int Descend(int more, Func<int> inner) => (more > 0 ? Descend(more - 1, inner) : inner()) ^ more;

    [MethodImpl(NoInlining)]
    static int Spin(long nanoseconds)
    {
        Helper.Spin(nanoseconds);
        return 0;
    }
}

/// <summary>Prints "MODULE NAME" for each P/Invoke that the given assemblies declare.</summary>
static class ListImports
{
    static void Run(string[] args)
    {
        foreach (string path in args)
        {
            using var image = new PEReader(File.OpenRead(path));
            MetadataReader metadata = image.GetMetadataReader();
            foreach (MethodDefinitionHandle handle in metadata.MethodDefinitions)
            {
                MethodDefinition method = metadata.GetMethodDefinition(handle);
                if (method.Attributes.HasFlag(MethodAttributes.PinvokeImpl))
                    Stage.Say($"{Path.GetFileNameWithoutExtension(path)} {metadata.GetString(method.Name)}");
            }
        }
    }
}

static class Plugin
{
    [MethodImpl(NoInlining)]
    public static int Call0000(Func<int> inner) => inner() + 1;
}

static class Make
{
    static readonly Type[] parameters = [typeof(Func<int>)];

    public static Caller Dynamic(string name)
    {
        var method = new DynamicMethod(name, typeof(int), parameters, typeof(Make).Module);
        EmitCall(method.GetILGenerator());
        return method.CreateDelegate<Caller>();
    }

    public static Caller Compiled()
    {
        Expression<Caller> expression = inner => inner() + 1;
        return expression.Compile();
    }

    public static Caller Emitted(string name, AssemblyBuilderAccess access)
    {
        ModuleBuilder module = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), access).DefineDynamicModule("M");
        TypeBuilder outer = module.DefineType("Made.A,[B]", TypeAttributes.Public);
        TypeBuilder nested = outer.DefineNestedType("Nested", TypeAttributes.NestedPublic);
        const MethodAttributes attributes = MethodAttributes.Public | MethodAttributes.Static;
        // The later type's method comes first, which leaves the tables out of order.
        EmitCall(nested.DefineMethod(name, attributes, typeof(int), parameters).GetILGenerator());
        EmitCall(outer.DefineMethod("Other", attributes, typeof(int), parameters).GetILGenerator());
        outer.CreateType();
        return nested.CreateType().GetMethod(name).CreateDelegate<Caller>();
    }

    public static Caller Collectible(byte[] image) =>
        Find(new AssemblyLoadContext("", isCollectible: true).LoadFromStream(new MemoryStream(image)));

    public static Caller Find(Assembly assembly) => assembly.GetType(typeof(Plugin).FullName)
        .GetMethods(BindingFlags.Public | BindingFlags.Static).Single().CreateDelegate<Caller>();

    /// <summary>The same assembly, identity included, but for the name of Plugin's method.</summary>
    public static byte[] Renumber(byte[] image, int number)
    {
        byte[] copy = (byte[])image.Clone();
        int start = copy.AsSpan().IndexOf(Encoding.ASCII.GetBytes(nameof(Plugin.Call0000)));
        Encoding.ASCII.GetBytes($"Call{number:D4}").CopyTo(copy, start);
        return copy;
    }

    static void EmitCall(ILGenerator il)
    {
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Callvirt, typeof(Func<int>).GetMethod("Invoke"));
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
    }
}

static unsafe class Signatures
{
    public static int CallEverything(Func<int> inner)
    {
        float single = 0;
        return Größe(inner, 0, 0, ' ', ref single, null, null, 0, null, null) + 1;
    }

    [MethodImpl(NoInlining)]
    static int Größe(Func<int> inner, nuint a, sbyte b, char c, ref float d, void* e, int[,][] f, in decimal g,
                     delegate* unmanaged[Cdecl]<int, void> h, Dictionary<string, ushort?>.KeyCollection i) =>
        inner() + 1;
}

class Outer<T>
{
    public struct Inner<U>
    {
        [MethodImpl(NoInlining)]
        public int Call<V>(V value, Func<int> inner) => inner() + 1;
    }
}

class Derived<T> : Outer<byte>
{
    [MethodImpl(NoInlining)]
    public int Call(Func<int> inner) => inner() + 1;
}

static class Generated
{
    public static int Lambda(Func<int> inner) => Invoke([MethodImpl(NoInlining)] () => inner() + 1);

    public static int Local(Func<int> inner)
    {
        return Function() + 1;

        [MethodImpl(NoInlining)]
        int Function() => inner() + 1;
    }

    public static IEnumerable<int> Iterate(Func<int> inner)
    {
        yield return inner();
    }

    public static async Task<int> Await(Func<int> inner) => await Task.FromResult(1) + inner();

    [MethodImpl(NoInlining)]
    static int Invoke(Func<int> lambda) => lambda() + 1;
}

static class Funclets
{
    [MethodImpl(NoInlining)]
    public static int Catch(Func<int> inner)
    {
        try
        {
            return int.Parse("");
        }
        catch (FormatException)
        {
            return inner() + 1;
        }
    }

    [MethodImpl(NoInlining)]
    public static int Filter(Func<int> inner)
    {
        try
        {
            return int.Parse("");
        }
        catch (FormatException) when (inner() > 0)
        {
            return 1;
        }
    }
}

static class Interop
{
    delegate int Comparer(nint left, nint right);

    public static int Sort(Func<int> inner)
    {
        qsort([1, 2], 2, sizeof(int), (_, _) => inner() + 1);
        return 0;
    }

    [DllImport("libc")]
    static extern void qsort(int[] items, nint count, nint size, Comparer compare);
}
