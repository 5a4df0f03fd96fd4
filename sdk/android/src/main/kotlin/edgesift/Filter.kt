package edgesift

import java.io.Closeable
import java.io.File
import java.io.IOException
import java.util.concurrent.locks.ReentrantReadWriteLock
import kotlin.concurrent.read
import kotlin.concurrent.write

data class Decision(val score: Float, val forward: Boolean)

/**
 * Is this sample worth a cloud call? Loads what `edgesift export --for mobile` wrote, and checks its conformance
 * vectors. Any number of threads may share one.
 */
class Filter(files: Files) : Closeable {
    /** Gives the content of one of the export's files, such as from an app's assets. */
    fun interface Files {
        @Throws(IOException::class)
        fun read(name: String): ByteArray
    }

    constructor(folder: File) : this({ File(folder, it).readBytes() })

    private val lock = ReentrantReadWriteLock()
    private var handle = try {
        Native.openFilter(files)
    } catch (error: IOException) {
        throw EdgesiftException("cannot read the export: ${error.message}", error)
    }
    private val facts = Native.describe(handle).decodeToString().split('\n', limit = 5)

    /** 0 for a filter of pictures. */
    val sampleRate: Int = facts[0].toInt()

    /** The recall is certified, on these very files. */
    val certified: Boolean = facts[1] == "1"
    val id: String = facts[2]
    internal val cloudFingerprint: String = facts[3]
    val name: String = facts[4]
    val threshold: Double = Native.threshold(handle)

    /** A clip longer than the filter's window gets the score of its best window. */
    fun decide(sample: Sample): Decision {
        val score = whileOpen { Native.score(it, sample.data, sample.layout) }
        return Decision(score, score >= threshold)
    }

    fun stream(options: StreamOptions = StreamOptions(), onEvent: (Event) -> Unit): Stream =
        Stream(whileOpen { Native.openStream(it, options.toArray()) }, sampleRate, onEvent)

    internal fun encode(sample: Sample): ByteArray = whileOpen { Native.encode(it, sample.data, sample.layout) }

    override fun close() = lock.write {
        if (handle != 0L) Native.closeFilter(handle)
        handle = 0
    }

    private inline fun <T> whileOpen(work: (Long) -> T): T =
        lock.read { if (handle == 0L) throw EdgesiftException("the filter is closed") else work(handle) }
}
