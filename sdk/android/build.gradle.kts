import com.google.protobuf.gradle.proto

plugins {
    id("com.android.library") version "8.7.3"
    id("org.jetbrains.kotlin.android") version "2.1.0"
    id("com.google.protobuf") version "0.9.4"
}

group = "edgesift"
version = "0.1.0"

val grpcVersion = "1.68.1"
val protobufVersion = "3.25.5"

// Only the headers and the native library are taken from ONNX Runtime's archive.
val onnxRuntime: Configuration by configurations.creating
val onnxRuntimeRoot = layout.buildDirectory.dir("onnxruntime").get().asFile
val unpackOnnxRuntime by tasks.registering(Sync::class) {
    from({ zipTree(onnxRuntime.singleFile) }) { include("headers/**", "jni/*/libonnxruntime.so") }
    into(onnxRuntimeRoot)
}
tasks.named("preBuild") { dependsOn(unpackOnnxRuntime) }

android {
    namespace = "edgesift.android"
    compileSdk = 35
    defaultConfig {
        minSdk = 26
        consumerProguardFiles("consumer-rules.pro")
        externalNativeBuild.cmake.arguments(
            "-DONNXRUNTIME_ROOT=$onnxRuntimeRoot",
            "-DANDROID_SUPPORT_FLEXIBLE_PAGE_SIZES=ON",
        )
    }
    externalNativeBuild.cmake.path = file("src/main/cpp/CMakeLists.txt")
    // Gradle may find the runtime twice: among the jniLibs, and among what CMake links.
    packaging.jniLibs.pickFirsts.add("**/libonnxruntime.so")
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_17
        targetCompatibility = JavaVersion.VERSION_17
    }
    sourceSets.getByName("main") {
        jniLibs.srcDir(onnxRuntimeRoot.resolve("jni"))
        proto {
            srcDir("../../proto/edgesift_proto/v1")
            include("inference.proto")
        }
    }
}

kotlin.jvmToolchain(17)

protobuf {
    protoc { artifact = "com.google.protobuf:protoc:$protobufVersion" }
    plugins { create("grpc") { artifact = "io.grpc:protoc-gen-grpc-java:$grpcVersion" } }
    generateProtoTasks {
        all().configureEach {
            builtins { create("java") { option("lite") } }
            plugins { create("grpc") { option("lite") } }
        }
    }
}

dependencies {
    onnxRuntime("com.microsoft.onnxruntime:onnxruntime-android:1.24.2@aar")
    implementation("com.google.protobuf:protobuf-javalite:$protobufVersion")
    implementation("io.grpc:grpc-okhttp:$grpcVersion")
    implementation("io.grpc:grpc-protobuf-lite:$grpcVersion")
    implementation("io.grpc:grpc-stub:$grpcVersion")
    compileOnly("javax.annotation:javax.annotation-api:1.3.2")
}
