package edgesift

import java.io.Closeable
import java.io.File
import java.util.UUID
import kotlin.time.Duration
import kotlin.time.Duration.Companion.seconds

private const val KEY_CHARACTERS = 4096

/**
 * The filter and the cloud model together. Any number of threads may share one, but its calls compute and write to
 * disk, so keep them off the main thread.
 *
 * A candidate leaves the outbox only after the app has its answer, and every retry has the same event id. A bad
 * sample is an [EdgesiftException]; trouble with the network or the disk is not.
 *
 * @param server HOST:PORT. It is reached over TLS, unless it is on loopback and there is no `ca`.
 * @param outbox a folder for what waits to be sent.
 * @param ca certificates in PEM form. By default, the system's.
 * @param insecure allows a server elsewhere without TLS.
 * @param onResult gets every answer that no `classify` call is waiting for, on the sender's thread.
 */
class Cascade(
    private val filter: Filter,
    server: String,
    outbox: File,
    token: String? = null,
    ca: ByteArray? = null,
    insecure: Boolean = false,
    maxOutboxBytes: Long = 256L shl 20,
    onResult: (Result) -> Unit,
) : Closeable {
    private val channel = openChannel(server, token, ca, insecure)
    private val entries = runCatching { Outbox(outbox, filter.name, maxOutboxBytes) }
        .onFailure { channel.shutdownNow() }.getOrThrow()
    private val sender = Sender(filter, entries, channel, onResult)

    val waiting: Int get() = entries.size

    /** Why the last attempt to send failed. */
    val lastError: String? get() = sender.lastError

    /** A candidate is on disk when this returns. It never waits for the network. */
    fun submit(sample: Sample, key: String = ""): Result = decide(sample, key, null)

    /** The same, but it waits for the answer, and gives [Status.QUEUED] if that is late. */
    fun classify(sample: Sample, key: String = "", timeout: Duration = 5.seconds): Result = decide(sample, key, timeout)

    /** A stream whose events are submitted. One that cannot be kept reaches `onResult` at once, as failed. */
    fun stream(key: String = "", options: StreamOptions = StreamOptions()): Stream {
        check(key)
        return filter.stream(options) {
            val result = sender.send(queued(key, it.score).copy(start = it.start, end = it.end), it.sample, null)
            if (result.status == Status.FAILED) sender.callBack(result)
        }
    }

    /** Waits for the outbox to empty, and says whether it did. */
    fun flush(timeout: Duration): Boolean = sender.flush(timeout)

    /** What waits stays in the outbox. Close the streams first, and the filter afterwards. */
    override fun close() = sender.close()

    private fun decide(sample: Sample, key: String, timeout: Duration?): Result {
        check(key)
        val (score, forward) = filter.decide(sample)
        return if (forward) sender.send(queued(key, score), sample, timeout) else Result(Status.FILTERED, key, score)
    }

    private fun queued(key: String, score: Float) =
        Result(Status.QUEUED, key, score, "${UUID.randomUUID()}".replace("-", ""))

    private fun check(key: String) {
        if (sender.closing) throw EdgesiftException("the cascade is closed")
        if (key.codePointCount(0, key.length) > KEY_CHARACTERS || !Charsets.UTF_8.newEncoder().canEncode(key)) {
            throw EdgesiftException("a key must be valid Unicode, of $KEY_CHARACTERS characters at most")
        }
    }
}
