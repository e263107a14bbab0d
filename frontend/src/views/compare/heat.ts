const UNCHANGED_BELOW = 0.01;
const FULL_AT = 0.5;

/** From -1 (gone, or twice as fast) to 1 (new, or twice as slow). Small changes still show. */
export function heat({ base_ps, new_ps }: { base_ps: number; new_ps: number }): number {
  const change = (new_ps - base_ps) / Math.max(base_ps, new_ps, 1);
  if (Math.abs(change) < UNCHANGED_BELOW) return 0;
  return Math.sign(change) * Math.min(1, Math.sqrt(Math.abs(change) / FULL_AT));
}
