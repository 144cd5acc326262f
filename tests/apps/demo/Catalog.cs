using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;

namespace Shop;

record Product(int Id, string Name, decimal Price, float[] Features);

sealed class Catalog
{
    static readonly string[] Materials = ["walnut", "copper", "linen", "granite", "bamboo", "ceramic", "wool"];
    static readonly string[] Things = ["lamp", "kettle", "armchair", "bookcase", "planter", "blanket"];

    public Product[] Products { get; }

    public Catalog(int size)
    {
        var random = new Random(2);
        Products = [.. Enumerable.Range(0, size).Select(id => new Product(
            id, $"{Materials[id % Materials.Length]} {Things[id % Things.Length]} {id}", random.Next(500, 90000) / 100m,
            [.. Enumerable.Range(0, 48).Select(_ => random.NextSingle())]))];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public List<Product> Search(string query) =>
        [.. Products.OrderBy(product => EditDistance(query, product.Name)).Take(20)];

    [MethodImpl(MethodImplOptions.NoInlining)]
    public List<Product> Recommend(int liked)
    {
        var scored = new List<(float Score, Product Product)>();
        foreach (Product product in Products)
            scored.Add((Similarity(Products[liked].Features, product.Features), product));
        scored.Sort((a, b) => b.Score.CompareTo(a.Score));
        return [.. scored.Take(20).Select(entry => entry.Product)];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int EditDistance(string a, string b)
    {
        int[] row = [.. Enumerable.Range(0, b.Length + 1)];
        for (int i = 1; i <= a.Length; i++)
        {
            int diagonal = row[0]++;
            for (int j = 1; j <= b.Length; j++)
            {
                int replace = diagonal + (a[i - 1] == b[j - 1] ? 0 : 1);
                diagonal = row[j];
                row[j] = Math.Min(replace, Math.Min(row[j], row[j - 1]) + 1);
            }
        }
        return row[^1];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static float Similarity(float[] a, float[] b)
    {
        float dot = 0, lengthA = 0, lengthB = 0;
        for (int i = 0; i < a.Length; i++)
        {
            dot += a[i] * b[i];
            lengthA += a[i] * a[i];
            lengthB += b[i] * b[i];
        }
        return dot / MathF.Sqrt(lengthA * lengthB);
    }
}
