package edgesift

import java.nio.ByteBuffer

/** Every fault that this library reports. */
class EdgesiftException @JvmOverloads constructor(message: String, cause: Throwable? = null) :
    RuntimeException(message, cause)

/** A sample is not copied, and is read only during the call that it is passed to. */
sealed class Sample(internal val data: Any, internal val layout: IntArray)

/** The fields of the C interface's `edgesift_sample`. */
private fun layout(format: Int, bytes: Int, rate: Int = 0, width: Int = 0, height: Int = 0, rowBytes: Int = 0) =
    intArrayOf(format, bytes, rate, width, height, rowBytes)

private fun bytes(count: Int, size: Int, each: Int): Int {
    if (count !in 0..minOf(size, Int.MAX_VALUE / each)) throw EdgesiftException("cannot take $count of $size samples")
    return count * each
}

/** Mono audio: the first `count` of `samples`, as floats from -1 to 1 or as 16-bit PCM. */
class Audio : Sample {
    constructor(samples: FloatArray, sampleRate: Int, count: Int = samples.size) :
        super(samples, layout(0, bytes(count, samples.size, 4), sampleRate))

    constructor(samples: ShortArray, sampleRate: Int, count: Int = samples.size) :
        super(samples, layout(1, bytes(count, samples.size, 2), sampleRate))

    val sampleRate: Int get() = layout[2]

    fun toFloatArray(): FloatArray =
        if (data is ShortArray) FloatArray(layout[1] / 2) { data[it] / 32768f }
        else (data as FloatArray).copyOf(layout[1] / 4)
}

enum class PixelFormat { RGB, BGR, RGBA, BGRA }

/** An upright picture, with a byte for each channel. `rowBytes` is 0 where rows have no padding. */
class Pixels : Sample {
    constructor(bytes: ByteArray, width: Int, height: Int, format: PixelFormat, rowBytes: Int = 0) :
        super(bytes, layout(2 + format.ordinal, bytes.size, 0, width, height, rowBytes))

    /** Takes the buffer's remaining bytes, and leaves its position as it is. */
    constructor(buffer: ByteBuffer, width: Int, height: Int, format: PixelFormat, rowBytes: Int = 0) : super(
        if (buffer.isDirect) buffer.slice() else buffer.copy(),
        layout(2 + format.ordinal, buffer.remaining(), 0, width, height, rowBytes),
    )

    val width: Int get() = layout[3]
    val height: Int get() = layout[4]

    /** An event's picture is RGB, with no padding. */
    fun toByteArray(): ByteArray = if (data is ByteBuffer) data.copy() else (data as ByteArray).clone()
}

private fun ByteBuffer.copy() = ByteArray(remaining()).also { duplicate().get(it) }
