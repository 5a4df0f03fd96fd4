package edgesift

import java.io.Closeable
import java.io.File
import java.io.IOException
import java.nio.channels.FileChannel
import java.nio.file.Files
import java.nio.file.StandardOpenOption.CREATE
import java.nio.file.StandardOpenOption.WRITE
import java.nio.file.attribute.PosixFilePermissions
import java.util.TreeMap
import java.util.concurrent.ConcurrentHashMap

/** Candidates on disk, a file for each, in a subfolder for the model. A file is whole or absent. */
internal class Outbox(root: File, model: String, private val maxBytes: Long) : Closeable {
    private val folder =
        File(root, "model-" + model.toByteArray().joinToString("", transform = ::escaped)).canonicalFile
    private val sizes = TreeMap<Long, Long>()
    private var bytes = 0L
    private var next = 0L
    private var lock: FileChannel? = null

    init {
        val taken = EdgesiftException("another cascade is using the outbox $root")
        if (!held.add(folder)) throw taken
        try {
            Files.createDirectories(folder.toPath())
            Files.setPosixFilePermissions(folder.toPath(), PosixFilePermissions.fromString("rwx------"))
            FileChannel.open(File(folder, "lock").toPath(), CREATE, WRITE).also { lock = it }.tryLock() ?: throw taken
            for (file in folder.listFiles() ?: throw IOException("cannot list it")) {
                file.nameWithoutExtension.toLongOrNull()?.takeIf { file == fileOf(it) }?.let { note(it, file.length()) }
            }
        } catch (error: Exception) {
            close()
            throw error as? EdgesiftException ?: EdgesiftException("cannot use the outbox $root: $error", error)
        }
    }

    val size: Int @Synchronized get() = sizes.size

    @Synchronized
    fun add(content: ByteArray) {
        if (lock?.isOpen != true) throw IOException("the cascade is closed")
        if (bytes + content.size > maxBytes) throw IOException("the outbox is full")
        val draft = File(folder, "draft")
        draft.outputStream().use {
            it.write(content)
            it.fd.sync()
        }
        if (!draft.renameTo(fileOf(next))) throw IOException("cannot write to the outbox")
        note(next, content.size.toLong())
        runCatching { FileChannel.open(folder.toPath()).use { it.force(true) } } // it will be sent all the same
    }

    /** At least one, unless it is empty. */
    @Synchronized
    fun oldest(count: Int, maxBytes: Int): Map<Long, ByteArray> {
        var total = 0L
        return sizes.entries.asSequence().take(count)
            .takeWhile { (_, size) -> (total == 0L || total + size <= maxBytes).also { total += size } }
            .associate { (number) -> number to (fileOf(number).takeIf { it.exists() }?.readBytes() ?: byteArrayOf()) }
    }

    @Synchronized
    fun remove(number: Long) {
        fileOf(number).delete() // a file that stays is answered again after a restart
        bytes -= sizes.remove(number) ?: 0
    }

    @Synchronized
    override fun close() {
        lock?.close()
        held.remove(folder)
    }

    private fun note(number: Long, size: Long) {
        sizes[number] = size
        bytes += size
        next = maxOf(next, number + 1)
    }

    private fun fileOf(number: Long) = File(folder, "$number.event")

    private companion object {
        // A process loses its lock when it closes any channel to the file, so it must not try a second one.
        val held: MutableSet<File> = ConcurrentHashMap.newKeySet()

        fun escaped(byte: Byte): String =
            byte.toInt().toChar().takeIf { it in 'a'..'z' || it in '0'..'9' || it == '-' }?.toString()
                ?: "_%02x".format(byte)
    }
}
