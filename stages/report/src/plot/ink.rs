//! The report's colours.

use plotters::style::RGBAColor;

pub type Colour = RGBAColor;

const fn rgb(hex: u32) -> Colour {
    RGBAColor((hex >> 16) as u8, (hex >> 8) as u8, hex as u8, 1.0)
}

pub const TEXT: Colour = rgb(0x1f2933);
pub const MUTED: Colour = rgb(0x6b7683);
pub const FAINT: Colour = rgb(0xbfc6ce);
pub const GRID: Colour = rgb(0xe9ecf0);
pub const TINT: Colour = rgb(0xf1f6fa);
pub const PAPER: Colour = rgb(0xffffff);
pub const BLUE: Colour = rgb(0x0072b2);
pub const RED: Colour = rgb(0xd55e00);

/// Okabe and Ito's colours, which stay apart for colour-blind readers, then some of Paul Tol's.
const SERIES: [u32; 13] = [
    0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x332288, 0x999933, 0x882255, 0x44aa99, 0x663300,
    0xaa4499, 0x555555,
];

pub fn series(place: usize) -> Colour {
    rgb(SERIES[place % SERIES.len()])
}

pub fn translucent(colour: Colour, opacity: f64) -> Colour {
    RGBAColor(colour.0, colour.1, colour.2, opacity)
}

/// The colour `share` of the way from `from` to `to`.
pub fn blend(from: Colour, to: Colour, share: f64) -> Colour {
    let mix = |from: u8, to: u8| (f64::from(from) + share.clamp(0.0, 1.0) * (f64::from(to) - f64::from(from))) as u8;
    RGBAColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2), 1.0)
}

/// From blue at 0 through violet to red at 1.
pub fn low_to_high(share: f64) -> Colour {
    blend(rgb(0x1e88e5), rgb(0xe8174f), share)
}
