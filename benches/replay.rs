//! Speed of `simulate`: the whole command, on one week and on ten of a made-up service.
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
    let (short, long) = (replay(days)?, replay(10 * days)?);
    println!("{days} days: {short:.3} s (target for a week: under 2 s)");
    println!(
        "{} days: {long:.3} s, {:.1} times that (target: at most 12)",
        10 * days,
        long / short
    );
    Ok(())
}

/// The median of a few runs, in seconds.
fn replay(days: i64) -> Result<f64, Box<dyn Error>> {
    let trace = trace(days)?;
    let mut seconds = Vec::new();
    for _ in 0..RUNS {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleetnode"));
        command.env_clear().args(["simulate", "--peak", "2000"]).arg(trace.path());
        let start = Instant::now();
        let output = command.output()?;
        seconds.push(start.elapsed().as_secs_f64());
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[RUNS / 2])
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
