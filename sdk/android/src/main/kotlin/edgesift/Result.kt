package edgesift

enum class Status { FILTERED, ANSWERED, QUEUED, FAILED }

/** What became of one sample. `score` is the filter's, and `start` and `end` are those of a stream's event. */
data class Result(
    val status: Status,
    val key: String,
    val score: Float,
    val eventId: String? = null,
    val start: Double? = null,
    val end: Double? = null,
    val label: String? = null,
    val confidence: Float? = null,
    val unsure: Boolean = false,
    val modelVersion: String? = null,
    /** The filter was distilled from another cloud model than the one that answered. */
    val stale: Boolean = false,
    val error: String? = null,
)

internal fun Result.failed(cause: String?) = copy(status = Status.FAILED, error = cause)
