package edgesift

import io.grpc.Grpc
import io.grpc.InsecureChannelCredentials
import io.grpc.ManagedChannel
import io.grpc.Metadata
import io.grpc.TlsChannelCredentials
import io.grpc.stub.MetadataUtils
import java.util.concurrent.TimeUnit.SECONDS

private val ADDRESS = Regex("""([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}""")
private val LOOPBACK = Regex("""localhost|\[::1\]|127(\.(25[0-5]|2[0-4]\d|1?\d?\d)){3}""", RegexOption.IGNORE_CASE)

/** Uses TLS for any server that is not on loopback, and wherever `ca` is given. */
internal fun openChannel(server: String, token: String?, ca: ByteArray?, insecure: Boolean): ManagedChannel {
    val host = ADDRESS.matchEntire(server)?.groupValues?.get(1)
        ?: throw EdgesiftException("the server must be given as HOST:PORT, not '$server'")
    if (token != null && !Regex("[!-~]+").matches(token)) {
        throw EdgesiftException("the token must be printable ASCII, with no spaces or line ends")
    }
    if (ca != null && "CERTIFICATE-----" !in ca.decodeToString()) {
        throw EdgesiftException("`ca` holds no certificate in PEM form")
    }
    val credentials = when {
        ca != null -> TlsChannelCredentials.newBuilder().trustManager(ca.inputStream()).build()
        insecure || LOOPBACK.matches(host) -> InsecureChannelCredentials.create()
        else -> TlsChannelCredentials.create()
    }
    val headers = Metadata()
    if (token != null) headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer $token")
    return try {
        Grpc.newChannelBuilder(server, credentials)
            .keepAliveTime(30, SECONDS)
            .keepAliveTimeout(10, SECONDS)
            .intercept(MetadataUtils.newAttachHeadersInterceptor(headers))
            .build()
    } catch (error: RuntimeException) {
        throw EdgesiftException("cannot open a channel to $server: ${error.message}", error)
    }
}
