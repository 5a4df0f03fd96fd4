package edgesift

import com.google.protobuf.ByteString
import edgesift.v1.ClassifyRequest
import edgesift.v1.ClassifyResponse
import edgesift.v1.InferenceGrpc
import io.grpc.ManagedChannel
import io.grpc.Status.Code
import io.grpc.StatusRuntimeException
import java.io.IOException
import java.nio.ByteBuffer
import java.nio.ByteOrder.LITTLE_ENDIAN
import java.util.concurrent.TimeUnit
import java.util.concurrent.locks.ReentrantLock
import java.util.logging.Level
import java.util.logging.Logger
import kotlin.concurrent.thread
import kotlin.concurrent.withLock
import kotlin.random.Random
import kotlin.time.Duration
import kotlin.time.Duration.Companion.milliseconds
import kotlin.time.Duration.Companion.seconds
import edgesift.v1.Sample as Message

private const val BATCH_SAMPLES = 64
private const val BATCH_BYTES = 1 shl 20

// A call gets this long, and the time that its bytes need on a slow link.
private const val CALL_SECONDS = 30L
private const val SLOWEST_BYTES_PER_SECOND = 8192
private val FIRST_PAUSE = 100.milliseconds
private val LONGEST_PAUSE = 2.seconds

// An entry of the outbox is four doubles (this, the score, the start and the end), and then a serialized Sample.
private const val OUTBOX_FORMAT = 1.0
private const val HEADER_BYTES = 32

/** The thread that empties the outbox, and hands each answer to whoever should have it. */
internal class Sender(
    private val filter: Filter,
    private val outbox: Outbox,
    private val channel: ManagedChannel,
    private val onResult: (Result) -> Unit,
) {
    private val lock = ReentrantLock()
    private val changed = lock.newCondition()

    // The events that a `classify` call is waiting for, with their answers once they are in.
    private val awaited = HashMap<String?, Result?>()
    private var batchSamples = BATCH_SAMPLES

    @Volatile var closing = false
        private set

    @Volatile var lastError: String? = null
        private set

    private val worker = thread(name = "edgesift-sender", isDaemon = true, block = ::work)

    fun send(queued: Result, sample: Sample, timeout: Duration?): Result {
        val id = queued.eventId
        if (timeout != null) lock.withLock { awaited[id] = null }
        try {
            outbox.add(entryOf(queued, sample))
            return lock.withLock {
                changed.signalAll()
                if (timeout != null) waitFor(timeout) { awaited[id] != null }
                awaited.remove(id) ?: queued
            }
        } catch (error: IOException) {
            return queued.failed(error.message)
        } catch (error: EdgesiftException) {
            return queued.failed(error.message)
        } finally {
            lock.withLock { awaited.remove(id) }?.let(::callBack) // the wait was interrupted
        }
    }

    fun flush(timeout: Duration): Boolean = waitFor(timeout) { outbox.size == 0 }

    fun callBack(result: Result) {
        runCatching { onResult(result) }
            .onFailure { Logger.getLogger("edgesift").log(Level.WARNING, "onResult threw", it) }
    }

    fun close() {
        lock.withLock {
            if (closing) return
            closing = true
            changed.signalAll()
        }
        channel.shutdownNow()
        if (Thread.currentThread() !== worker) worker.join()
    }

    private fun waitFor(timeout: Duration, done: () -> Boolean): Boolean = lock.withLock {
        var left = timeout.inWholeNanoseconds
        while (!done() && !closing && left > 0) left = changed.awaitNanos(left)
        done()
    }

    private fun work() = outbox.use {
        var pause = FIRST_PAUSE
        while (waitFor(Duration.INFINITE) { outbox.size > 0 } && !closing) {
            val fault = runCatching {
                // An empty call first, so that an outage or a refused token does not upload the same samples again.
                if (lastError != null) call(emptyRequest().build())
                sendBatch()
            }.exceptionOrNull()
            lastError = fault?.run { listOfNotNull(this, cause).joinToString(": ") { "${it.message}" } }
            lock.withLock { changed.signalAll() }
            if (lastError == null) {
                pause = FIRST_PAUSE
                batchSamples = minOf(2 * batchSamples, BATCH_SAMPLES)
            } else {
                waitFor(pause * Random.nextDouble(0.5, 1.0)) { false }
                pause = minOf(pause * 2, LONGEST_PAUSE)
                batchSamples = maxOf(1, batchSamples / 2)
                channel.resetConnectBackoff() // gRPC's own grows to two minutes
            }
        }
    }

    private fun emptyRequest() =
        ClassifyRequest.newBuilder().setModel(filter.name).setDistilledFrom(filter.cloudFingerprint)

    private fun call(request: ClassifyRequest): ClassifyResponse {
        val seconds = CALL_SECONDS + request.serializedSize / SLOWEST_BYTES_PER_SECOND
        return InferenceGrpc.newBlockingStub(channel).withDeadlineAfter(seconds, TimeUnit.SECONDS).classify(request)
    }

    private fun sendBatch() {
        val request = emptyRequest()
        val sent = outbox.oldest(batchSamples, BATCH_BYTES).mapNotNull { (number, content) ->
            val (result, message) = parsed(content) ?: run {
                settle(number, Result(Status.FAILED, "", Float.NaN, error = "an entry of the outbox was damaged"))
                return@mapNotNull null
            }
            request.addSamples(message)
            number to result
        }.ifEmpty { return }

        val response = try {
            call(request.build())
        } catch (error: StatusRuntimeException) {
            // Overload has the same code as a message over the limit, and only the text tells them apart.
            val tooLarge = error.status.code == Code.RESOURCE_EXHAUSTED && "larger than max" in error.message.orEmpty()
            val never = tooLarge || error.status.code == Code.INVALID_ARGUMENT
            if (!never || sent.size > 1) throw error // smaller batches will single out the one at fault
            return sent.single().let { (number, result) -> settle(number, result.failed(error.message)) }
        }
        check(response.answersList.map { it.eventId } == sent.map { it.second.eventId }) {
            "the server's answers do not match the samples that were sent"
        }
        sent.zip(response.answersList) { (number, queued), answer ->
            val result = queued.copy(modelVersion = response.version, stale = response.stale)
            val answered = answer.prediction.let {
                result.copy(Status.ANSWERED, label = it.label, confidence = it.confidence, unsure = it.unsure)
            }
            settle(number, if (answer.hasPrediction()) answered else result.failed(answer.error))
        }
    }

    private fun settle(number: Long, result: Result) {
        lastError = null // before the app can see that the trouble is over
        val taken = lock.withLock {
            (result.eventId in awaited).also { if (it) awaited[result.eventId] = result; changed.signalAll() }
        }
        if (!taken) callBack(result)
        outbox.remove(number)
    }

    private fun entryOf(result: Result, sample: Sample): ByteArray {
        val message = Message.newBuilder().setEventId(result.eventId).setKey(result.key)
            .setMedia(ByteString.copyFrom(filter.encode(sample))).setFitted(sample is Pixels).build()
        return ByteBuffer.allocate(HEADER_BYTES + message.serializedSize).order(LITTLE_ENDIAN)
            .putDouble(OUTBOX_FORMAT).putDouble(result.score.toDouble())
            .putDouble(result.start ?: Double.NaN).putDouble(result.end ?: Double.NaN)
            .put(message.toByteArray()).array()
    }

    private fun parsed(entry: ByteArray): Pair<Result, Message>? {
        if (entry.size <= HEADER_BYTES) return null
        val buffer = ByteBuffer.wrap(entry).order(LITTLE_ENDIAN)
        val (format, score, start, end) = List(4) { buffer.double.takeUnless(Double::isNaN) }
        if (format != OUTBOX_FORMAT || score == null) return null
        return try {
            val message = Message.parseFrom(buffer)
            Result(Status.QUEUED, message.key, score.toFloat(), message.eventId, start, end) to message
        } catch (_: IOException) {
            null
        }
    }
}
