package edgesift

import java.io.Closeable
import java.nio.ByteBuffer
import java.nio.ByteOrder

/** As in `docs/streams.md`. `before` and `after` are for audio, where null means a quarter of a window. */
data class StreamOptions(
    val before: Double? = null,
    val after: Double? = null,
    val frameRate: Double = 10.0,
    val gap: Double = 0.5,
    val longest: Double = 10.0,
    val minChange: Double = 6.0,
) {
    internal fun toArray() =
        doubleArrayOf(before ?: Double.NaN, after ?: Double.NaN, frameRate, gap, longest, minChange)
}

/** Times are seconds into the stream, and `sample` is the event's own copy. */
class Event(val start: Double, val end: Double, val score: Float, val sample: Sample)

/** Live audio or video, cut into events. The callback runs inside the call that completes an event. */
class Stream internal constructor(
    private var handle: Long,
    private val sampleRate: Int,
    private val onEvent: (Event) -> Unit,
) : Closeable {
    /** Takes a chunk of any size, or a frame. `seconds` is a frame's time, for sources with no steady rate. */
    fun feed(sample: Sample, seconds: Double? = null) =
        advance { Native.feed(handle, sample.data, sample.layout, seconds ?: Double.NaN, it) }

    /** Ends the input here, which completes the event that is under way. What is fed next starts afresh. */
    fun reset() = advance { Native.reset(handle, it) }

    /** Resets it first. */
    @Synchronized
    override fun close() {
        if (handle == 0L) return
        advance {
            Native.reset(handle, it)
            Native.closeStream(handle)
            handle = 0
        }
    }

    @Synchronized
    private fun advance(work: (EventList) -> Unit) {
        if (handle == 0L) throw EdgesiftException("the stream is closed")
        EventList(sampleRate).also(work).events.forEach(onEvent)
    }
}

/** Native code fills it. */
internal class EventList(private val sampleRate: Int) {
    val events = mutableListOf<Event>()

    fun add(start: Double, end: Double, score: Float, bytes: ByteArray, width: Int, height: Int) {
        val floats = ByteBuffer.wrap(bytes).order(ByteOrder.nativeOrder()).asFloatBuffer()
        val sample =
            if (width > 0) Pixels(bytes, width, height, PixelFormat.RGB)
            else Audio(FloatArray(floats.remaining()).also { floats.get(it) }, sampleRate)
        events += Event(start, end, score, sample)
    }
}
