/** What follows the first of several spaces in a message. */
export function andOthers(count: number): string {
  return count > 1 ? ` (and ${count - 1} more ${count === 2 ? 'space' : 'spaces'})` : '';
}
