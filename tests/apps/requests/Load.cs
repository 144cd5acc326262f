using System;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Threading.Tasks;

/// <summary>
/// Sends requests until its input closes. The arguments are an address, "1" or "2" for the version of HTTP or "close"
/// for a new connection each time, how many are in flight, and then "METHOD PATH" for each of those to draw from.
/// </summary>
static class Load
{
    public static async Task Run(string[] args)
    {
        var client = new HttpClient { BaseAddress = new Uri(args[0]), Timeout = TimeSpan.FromHours(1) };
        var senders = Enumerable.Range(0, int.Parse(args[2])).Select(_ => Send(client, args[1], args[3..])).ToArray();
        await await Task.WhenAny([.. senders, Task.Run(Console.In.ReadToEnd)]);
    }

    static async Task Send(HttpClient client, string version, string[] choices)
    {
        while (true)
        {
            string[] words = choices[Random.Shared.Next(choices.Length)].Split(' ');
            using var request = new HttpRequestMessage(new HttpMethod(words[0]), words[1])
            {
                Version = version == "2" ? HttpVersion.Version20 : HttpVersion.Version11,
                VersionPolicy = HttpVersionPolicy.RequestVersionExact,
                Headers = { ConnectionClose = version == "close" },
            };
            // A message of gRPC starts with a flag and its length.
            if (words[1].StartsWith("/delta/"))
                request.Content = new ByteArrayContent(new byte[5]) { Headers = { ContentType = new("application/grpc") } };
            using var response = await client.SendAsync(request);
            response.EnsureSuccessStatusCode();
        }
    }
}
