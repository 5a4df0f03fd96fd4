/** What became of one sample. `score` is the filter's, and `start` and `end` are those of a stream's event. */
export interface Result {
  status: "filtered" | "answered" | "queued" | "failed";
  key: string;
  score: number;
  eventId?: string;
  start?: number;
  end?: number;
  label?: string;
  confidence?: number;
  unsure?: boolean;
  modelVersion?: string;
  /** The filter was distilled from another cloud model than the one that answered. */
  stale?: boolean;
  error?: string;
}
