//! The report: one self-contained HTML page.

mod chart;
mod curve;
mod page;
pub(crate) mod replicas;
pub(crate) mod sessions;
mod timeline;

use plotters::style::RGBColor;

const DEMAND: RGBColor = RGBColor(0xc5, 0xce, 0xda);
const FLEETNODE: RGBColor = RGBColor(0x0b, 0x63, 0xce);
const REACTIVE: RGBColor = RGBColor(0xe0, 0x68, 0x1b);
const HEADROOM: RGBColor = RGBColor(0x6b, 0x76, 0x86);
const ORACLE: RGBColor = RGBColor(0x1a, 0x93, 0x6f);
const RETIRING: RGBColor = RGBColor(0x8f, 0x6b, 0xd6);
