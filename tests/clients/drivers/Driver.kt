// Drives the Kotlin library by the commands that tests/clients/driving.py describes.
import edgesift.*
import edgesift.PixelFormat.RGBA
import java.io.File
import java.nio.ByteBuffer
import java.nio.ByteOrder
import kotlin.concurrent.thread
import kotlin.time.Duration.Companion.seconds

private lateinit var filter: Filter
private var cascade: Cascade? = null
private var stream: Stream? = null

private fun say(vararg fields: Any?) = println(fields.joinToString("\t") { it?.toString() ?: "" })

private fun Result.say(tag: String) =
    say(tag, status.name.lowercase(), key, eventId, score, label, start ?: "nan", error)

private fun samples(words: List<String>, chunk: Int = 0): List<Sample> {
    val (path, format) = words
    val (first, height, rowBytes) = words.drop(2).map(String::toInt)
    val all = File(path).readBytes()
    val parts =
        if (chunk == 0) listOf(all)
        else (all.indices step chunk).map { all.copyOfRange(it, minOf(it + chunk, all.size)) }
    return parts.map { bytes ->
        val buffer = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN)
        when (format) {
            "float32" -> Audio(FloatArray(bytes.size / 4) { buffer.float }, first)
            "int16" -> Audio(ShortArray(bytes.size / 2) { buffer.short }, first)
            // As CameraX hands them over.
            "rgba" -> Pixels(ByteBuffer.allocateDirect(bytes.size).put(bytes).flip(), first, height, RGBA, rowBytes)
            else -> Pixels(bytes, first, height, PixelFormat.valueOf(format.uppercase()), rowBytes)
        }
    }
}

private fun run(words: List<String>) {
    when (words[0]) {
        // The JVM's own copy of the environment does not show what native code has set.
        "variable" -> return say("ok", ProcessBuilder("printenv", words[1]).start().inputReader().readLine())
        "load" -> filter = Filter(File(words[1]))
        "decide" -> {
            val (sample, times) = samples(words.drop(2)).single() to words[1].toInt()
            val start = System.nanoTime()
            val decision = List(times) { filter.decide(sample) }.last()
            return say("ok", decision.score, if (decision.forward) 1 else 0, (System.nanoTime() - start) / 1e9 / times)
        }
        "stream" -> stream = filter.stream { say("event", it.start, it.end, it.score) }
        "feed" -> samples(words.drop(2), words[1].toInt()).forEach { stream!!.feed(it) }
        "reset" -> stream!!.reset()
        "cascade" -> cascade = Cascade(
            filter, words[1], File(words[2]),
            token = words[3].ifEmpty { null },
            ca = words[4].ifEmpty { null }?.let { File(it).readBytes() },
            maxOutboxBytes = words[5].toLong(),
        ) { it.say("late") }
        "crowd" -> {
            val sample = samples(words.drop(1)).single()
            List(16) { thread { cascade!!.classify(sample, "$it", 60.seconds).say("caller") } }.forEach(Thread::join)
        }
        "listen" -> stream = cascade!!.stream(words[1])
        "flush" -> return cascade!!.run { flush(words[1].toDouble().seconds); say("ok", waiting, lastError) }
        "submit" -> return cascade!!.submit(samples(words.drop(3)).single(), words[1]).say("ok")
        "classify" -> {
            val sample = samples(words.drop(3)).single()
            return cascade!!.classify(sample, words[1], words[2].toDouble().seconds).say("ok")
        }
    }
    say("ok")
}

fun main() {
    for (line in generateSequence(::readLine)) {
        try {
            run(line.split("\t"))
        } catch (error: EdgesiftException) {
            say("error", error.message)
        }
    }
    stream?.close()
    cascade?.close()
}
