// Colours of values, and paler and darker shades of a group's colour.

export const NO_VALUE = "#c4c4c4";

export function colorOf(value, [low, high], ramp) {
  if (!Number.isFinite(value)) return NO_VALUE;
  const share = Math.min(Math.max((value - low) / (high - low), 0), 1);
  return ramp[Math.round(share * (ramp.length - 1))];
}

const channelsOf = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const written = (channels) => `rgb(${channels.map(Math.round)})`;

export const tinted = (color, share) => written(channelsOf(color).map((channel) => 255 - share * (255 - channel)));

/** Dark enough to read on white. */
export function darkened(color) {
  const [red, green, blue] = channelsOf(color);
  const share = Math.min(1, 95 / (0.3 * red + 0.59 * green + 0.11 * blue));
  return written([red, green, blue].map((channel) => share * channel));
}
