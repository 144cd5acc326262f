using System.Net.Mail;

namespace Clinic;

public sealed class Calendar
{
    public HashSet<int> Booked { get; } = [.. Enumerable.Range(0, 48).Where(slot => slot % 3 == 0)];
}

public sealed class Schedule(HttpClient partners)
{
    readonly Calendar[] calendars = [.. Enumerable.Range(0, 20).Select(_ => new Calendar())];

    public int[] FreeSlots(int doctor)
    {
        var calendar = calendars[doctor];
        lock (calendar)
            return [.. Enumerable.Range(0, 48).Except(calendar.Booked)];
    }

    // A colleague takes over a doctor's first appointment.
    public int HandOver(int doctor, int colleague)
    {
        Calendar from = calendars[doctor], to = calendars[colleague];
        lock (from)
        {
            var slot = from.Booked.DefaultIfEmpty().Min();
            ReleaseRoom(doctor, slot);
            lock (to) // guilty: mutual-cover
            {
                from.Booked.Remove(slot);
                to.Booked.Add(slot);
            }
            return slot;
        }
    }

    void ReleaseRoom(int doctor, int slot)
    {
        using var request = new HttpRequestMessage(HttpMethod.Get, $"/rooms?doctor={doctor}&release={slot}");
        using var response = partners.Send(request);
        response.EnsureSuccessStatusCode();
    }
}

// The screen in the waiting room holds a request open until the next ticket is called. That is by design.
public sealed class WaitingRoom
{
    int ticket;

    public async Task<int> NextAsync(CancellationToken aborted)
    {
        await Task.Delay(TimeSpan.FromSeconds(1), aborted);
        return Interlocked.Increment(ref ticket);
    }
}

public sealed class Mailer(string host, int port)
{
    public void Confirm(Patient patient)
    {
        using var message = new MailMessage("desk@clinic.invalid", patient.Email, "Your appointment", "It is booked.");
        using var client = new SmtpClient(host, port);
        client.Send(message); // guilty: slow-mail
    }
}
