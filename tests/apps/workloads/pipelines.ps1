# Pipelines, JSON and formatting: deep stacks through ReadyToRun, interpreted and dynamic code.
param([int] $Seconds)

function Get-Order([int] $Count) {
    1..$Count | ForEach-Object {
        [pscustomobject] @{ Id = $_; Customer = "customer-$($_ % 17)"; Total = ($_ * 37) % 1000 / 10 }
    }
}

[Console]::WriteLine('ready')
$clock = [Diagnostics.Stopwatch]::StartNew()
while ($clock.Elapsed.TotalSeconds -lt $Seconds) {
    Get-Order 300 |
        Where-Object { $_.Customer -match '-\d*[1-7]$' } |
        Sort-Object Total |
        ConvertTo-Json |
        ConvertFrom-Json |
        Group-Object Customer |
        Select-Object Name, Count, @{ Name = 'Sum'; Expression = { ($_.Group | Measure-Object Total -Sum).Sum } } |
        Format-Table |
        Out-String |
        Out-Null
}
