// A small shop's back end under steady load, with a sales report that is rebuilt every few seconds.
// It ends when its stdin closes.

using System;
using System.Collections.Concurrent;
using System.Threading;

namespace Shop;

static class Program
{
    static void Main()
    {
        var catalog = new Catalog(3000);
        var ledger = new Ledger();
        var requests = new BlockingCollection<byte[]>(64);
        var server = new Server(catalog, ledger);

        Start(() => Customers.Visit(catalog, requests));
        Start(() => server.Serve(requests));
        Start(() => server.Serve(requests));
        Start(new SalesReport(ledger).RefreshForever);

        Console.WriteLine("ready");
        Console.In.ReadToEnd();
    }

    static void Start(ThreadStart work) => new Thread(work) { IsBackground = true }.Start();
}
