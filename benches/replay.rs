//! Speed of `simulate`: the whole command, on a made-up service, without sessions and with them.
//!
//! `REPLAY_DAYS` sets the length of the shorter trace.

use std::error::Error;
use std::f64::consts::TAU;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

use jiff::Timestamp;
use tempfile::NamedTempFile;

const RUNS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let days: i64 = std::env::var("REPLAY_DAYS").map_or(Ok(7), |days| days.parse())?;
    let (short, long) =
        (replay(days, "--peak 2000", RUNS)?, replay(10 * days, "--peak 2000", RUNS)?);
    println!("{days} days: {short:.3} s (target for a week: under 2 s)");
    println!(
        "{} days: {long:.3} s, {:.1} times that (target: at most 12)",
        10 * days,
        long / short
    );
    for placement in ["packed", "spread"] {
        let flags = format!("--sessions 32m,48m --buffer 2% --placement {placement} --peak");
        let small = replay(days, &format!("{flags} 2000"), 1)?;
        println!(
            "{days} days of 2,000 sessions, {placement}: {small:.1} s (target for a week: 30 s)"
        );
        let large = replay(days, &format!("{flags} 20000"), 1)?;
        let times = large / small;
        println!("20,000 sessions: {large:.1} s, {times:.1} times that (target: at most 15)");
    }
    Ok(())
}

/// The median of the runs, in seconds.
fn replay(days: i64, flags: &str, runs: usize) -> Result<f64, Box<dyn Error>> {
    let trace = trace(days)?;
    let mut seconds = Vec::new();
    for _ in 0..runs {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleetnode"));
        command.env_clear().arg("simulate").args(flags.split(' ')).arg(trace.path());
        let start = Instant::now();
        let output = command.output()?;
        seconds.push(start.elapsed().as_secs_f64());
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[runs / 2])
}

/// A row a minute: a daily wave, a jump each evening, and noise.
fn trace(days: i64) -> Result<NamedTempFile, Box<dyn Error>> {
    let file = NamedTempFile::new()?;
    let mut out = BufWriter::new(file.reopen()?);
    let mut random = fastrand::Rng::with_seed(1);
    writeln!(out, "time,players")?;
    for minute in 0..days * 1440 {
        let wave = 600.0 - 400.0 * (TAU * minute as f64 / 1440.0).cos();
        let jump = if minute % 1440 / 60 == 20 { 900.0 } else { 0.0 };
        let players = (wave + jump) * (0.97 + 0.06 * random.f64());
        writeln!(out, "{},{players:.0}", Timestamp::from_second(1_767_225_600 + 60 * minute)?)?;
    }
    out.flush()?;
    Ok(file)
}
