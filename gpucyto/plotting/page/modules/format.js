// Numbers as text. One that is not known is a dash.

const known =
  (write) =>
  (value, ...more) =>
    Number.isFinite(value) ? write(value, ...more) : "–";

export const whole = known((value) => Math.round(value).toLocaleString("en"));
export const fixed = known((value, digits = 2) => value.toFixed(digits).replace(/^-(?=[0.]+$)/, ""));
export const signed = known((value, digits = 2) => (value > 0 ? "+" : "") + fixed(value, digits));
export const rounded = known((value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits }));
export const percent = known((value) => `${rounded(value)}%`);
export const probability = known((value) => (value < 0.001 ? value.toExponential(0) : value.toFixed(3)));

export const plural = (count, thing) => `${whole(count)} ${thing}${count === 1 ? "" : "s"}`;
