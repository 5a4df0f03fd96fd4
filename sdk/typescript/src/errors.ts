/** Every fault that this package reports. */
export class EdgesiftError extends Error {
  override name = "EdgesiftError";
}

/** An error's message, with that of its cause: `fetch` says only "fetch failed" itself. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause && !(error instanceof EdgesiftError)
    ? `${error.message}: ${describe(error.cause)}`
    : error.message;
}

export async function explained<T>(context: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    throw cause instanceof EdgesiftError ? cause : new EdgesiftError(`${context}: ${describe(cause)}`, { cause });
  }
}

export function within(name: string, value: number, low: number, high: number): number {
  if (value >= low && value <= high) return value;
  throw new EdgesiftError(`${name} must be from ${low} to ${high}, not ${value}`);
}
