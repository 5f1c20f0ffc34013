export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** Rounded for people: `45s`, `12m`, `3h20m`, `4d`. */
export function formatDuration(seconds: number): string {
  const minutes = Math.round(seconds / 60);
  if (seconds < 100) return `${Math.max(0, Math.round(seconds))}s`;
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)}h${String(minutes % 60).padStart(2, "0")}m`;
  return `${Math.round(minutes / (24 * 60))}d`;
}
