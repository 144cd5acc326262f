// The counterpart of ../csharp/Program.cs.

namespace Shop

open System
open System.Runtime.CompilerServices
open System.Threading
open System.Threading.Tasks

type Parking() =
    static member val Parked = new SemaphoreSlim(0)

    [<MethodImpl(MethodImplOptions.NoInlining)>]
    static member Park() =
        Parking.Parked.Release() |> ignore
        Thread.Sleep Timeout.Infinite
        0

module Cart =
    let totalAsync (extra: int) = task {
        let! one = Task.FromResult 1
        return Parking.Park() + one + extra }

    let fetch (extra: int) = async {
        let! one = async.Return 1
        return Parking.Park() + one + extra }

    let rows count = seq { for i in 1..count do yield Parking.Park() + i }

    // The handler keeps the lambda from being inlined.
    let total (prices: int seq) = Seq.sum (Seq.map (fun price -> try Parking.Park() + price with _ -> 0) prices)

    let outer depth =
        let rec descend left = if left = 0 then Parking.Park() + 1 else descend (left - 1) * 2
        descend depth + 1

type Till<'T>() =
    [<MethodImpl(MethodImplOptions.NoInlining)>]
    member _.Count() = Parking.Park() + 2

    member _.PayAsync() = task {
        let! one = Task.FromResult 1
        return Parking.Park() + one }

module Start =
    [<EntryPoint>]
    let main _ =
        let works = [
            "Shop.Cart.totalAsync", fun () -> (Cart.totalAsync 1).Result
            "Shop.Cart.fetch", fun () -> (Async.StartImmediateAsTask(Cart.fetch 1)).Result
            "Shop.Cart.rows", fun () -> Seq.head (Cart.rows 2)
            "Shop.Cart.total", fun () -> Cart.total [ 1 ]
            "Shop.Cart.descend", fun () -> Cart.outer 2
            "Shop.Till<int>.Count", fun () -> Till<int>().Count()
            "Program.PayAsync", fun () -> Till<int>().PayAsync().Result
        ]
        for name, work in works do
            Thread((fun () -> work () |> ignore), Name = name, IsBackground = true).Start()
            Parking.Parked.Wait()
        Console.WriteLine "ready"
        Console.WriteLine works.Length
        Console.In.ReadToEnd() |> ignore
        0
