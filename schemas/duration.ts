const UNIT_SECONDS = { d: 86_400, h: 3600, m: 60, s: 1 };

/** Reads `12:00:00`, `2-12`, `2-12:30`, `90m` or `1h30m` as seconds. Other text, `4:00` included, gives undefined. */
export function parseDuration(text: string): number | undefined {
  const clock = /^()(\d+):([0-5]\d):([0-5]\d)$/.exec(text) ?? /^(\d+)-(\d+)(?::([0-5]\d)(?::([0-5]\d))?)?$/.exec(text);
  const units = /^(?=.)(?:([\d.]+)d)?(?:([\d.]+)h)?(?:([\d.]+)m)?(?:([\d.]+)s)?$/.exec(text);
  const parts = (clock ?? units)?.slice(1);
  if (!parts) return undefined;
  const seconds = Object.values(UNIT_SECONDS).reduce((sum, unit, index) => sum + unit * Number(parts[index] || 0), 0);
  return Number.isNaN(seconds) ? undefined : seconds;
}

/** The value of a key that takes seconds or a duration, once its schema has accepted it. */
export function toSeconds(duration: number | string): number {
  return typeof duration === "number" ? duration : (parseDuration(duration) ?? Number(duration));
}
