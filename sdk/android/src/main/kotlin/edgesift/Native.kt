package edgesift

/** The C++ library, through jni.cpp. */
internal object Native {
    init {
        System.loadLibrary("edgesift_jni")
    }

    external fun openFilter(files: Filter.Files): Long
    external fun closeFilter(filter: Long)

    /** Lines of UTF-8: the sample rate, 1 if certified, the id, the cloud's fingerprint, and the name. */
    external fun describe(filter: Long): ByteArray
    external fun threshold(filter: Long): Double
    external fun score(filter: Long, data: Any, layout: IntArray): Float
    external fun encode(filter: Long, data: Any, layout: IntArray): ByteArray

    external fun openStream(filter: Long, options: DoubleArray): Long
    external fun feed(stream: Long, data: Any, layout: IntArray, seconds: Double, events: EventList)
    external fun reset(stream: Long, events: EventList)
    external fun closeStream(stream: Long)
}
