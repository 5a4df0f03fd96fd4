// The native half of Native.kt.
#include <jni.h>

#include <cstring>
#include <edgesift/stream.hpp>
#include <utility>

using namespace edgesift;

namespace {

// A Java exception is already on its way.
struct Thrown {};

struct OpenStream {
  std::unique_ptr<Stream> stream;
  std::vector<Event> events;
};

template <typename Work>
auto guarded(JNIEnv* env, Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const Thrown&) {
  } catch (const std::exception& error) {
    std::string message = error.what();
    for (char& each : message)
      if (each & 0x80) each = '?';  // JNI takes only its own variant of UTF-8
    env->ThrowNew(env->FindClass("edgesift/EdgesiftException"), message.c_str());
  }
  return decltype(work())();
}

void check(JNIEnv* env) {
  if (env->ExceptionCheck()) throw Thrown();
}

jbyteArray to_java(JNIEnv* env, const void* data, size_t size) {
  const jbyteArray array = env->NewByteArray(size);
  check(env);
  env->SetByteArrayRegion(array, 0, size, static_cast<const jbyte*>(data));
  return array;
}

std::string copy_of(JNIEnv* env, jarray array, size_t bytes) {
  std::string copy(bytes, 0);
  void* const data = env->GetPrimitiveArrayCritical(array, nullptr);
  if (!data) throw std::bad_alloc();
  std::memcpy(copy.data(), data, bytes);
  env->ReleasePrimitiveArrayCritical(array, data, JNI_ABORT);
  return copy;
}

// `data` is a direct buffer, which is read in place, or an array. `layout` is as in Sample.kt.
struct Borrowed {
  Borrowed(JNIEnv* env, jobject data, jintArray layout) {
    jint at[6];
    env->GetIntArrayRegion(layout, 0, 6, at);
    sample = {static_cast<edgesift_format>(at[0]),
              env->GetDirectBufferAddress(data),
              static_cast<size_t>(at[1]),
              at[2],
              at[3],
              at[4],
              static_cast<size_t>(at[5])};
    if (!sample.data && sample.bytes) {
      copy = copy_of(env, static_cast<jarray>(data), sample.bytes);
      sample.data = copy.data();
    }
  }

  std::string copy;
  Sample sample;
};

const Filter& filter_at(jlong handle) { return *reinterpret_cast<Filter*>(handle); }
OpenStream& stream_at(jlong handle) { return *reinterpret_cast<OpenStream*>(handle); }

void hand_over(JNIEnv* env, OpenStream& open, jobject receiver) {
  const jmethodID add = env->GetMethodID(env->GetObjectClass(receiver), "add", "(DDF[BII)V");
  check(env);
  for (const Event& event : std::exchange(open.events, {})) {
    const Sample view = event.sample.view();
    const jbyteArray bytes = to_java(env, view.data, view.bytes);
    env->CallVoidMethod(receiver, add, event.start, event.end, event.score, bytes, view.width, view.height);
    check(env);
    env->DeleteLocalRef(bytes);
  }
}

}  // namespace

#define NATIVE(result, name, ...) \
  extern "C" JNIEXPORT result JNICALL Java_edgesift_Native_##name(JNIEnv* env, jobject, __VA_ARGS__)

NATIVE(jlong, openFilter, jobject files) {
  return guarded(env, [&] {
    const jmethodID read = env->GetMethodID(env->GetObjectClass(files), "read", "(Ljava/lang/String;)[B");
    check(env);
    return reinterpret_cast<jlong>(new Filter(Filter::Reader([&](const std::string& name) {
      const auto content = static_cast<jarray>(env->CallObjectMethod(files, read, env->NewStringUTF(name.c_str())));
      check(env);
      return copy_of(env, content, env->GetArrayLength(content));
    })));
  });
}

NATIVE(void, closeFilter, jlong filter) { delete &filter_at(filter); }

NATIVE(jbyteArray, describe, jlong filter) {
  return guarded(env, [&] {
    const Manifest& it = filter_at(filter).manifest();
    const std::string lines = std::to_string(it.sample_rate) + '\n' + std::to_string(it.certified) + '\n' + it.id +
                              '\n' + it.cloud_fingerprint + '\n' + it.name;
    return to_java(env, lines.data(), lines.size());
  });
}

NATIVE(jdouble, threshold, jlong filter) { return filter_at(filter).manifest().threshold; }

NATIVE(jfloat, score, jlong filter, jobject data, jintArray layout) {
  return guarded(env, [&] { return filter_at(filter).decide(Borrowed(env, data, layout).sample).score; });
}

NATIVE(jbyteArray, encode, jlong filter, jobject data, jintArray layout) {
  return guarded(env, [&] {
    const std::string media = filter_at(filter).encode(filter_at(filter).decode(Borrowed(env, data, layout).sample));
    return to_java(env, media.data(), media.size());
  });
}

NATIVE(jlong, openStream, jlong filter, jdoubleArray options) {
  return guarded(env, [&] {
    jdouble at[6];
    env->GetDoubleArrayRegion(options, 0, 6, at);
    auto open = std::make_unique<OpenStream>();
    const auto keep = [events = &open->events](Event event) { events->push_back(std::move(event)); };
    open->stream = Stream::open(filter_at(filter), keep, {at[0], at[1], at[2], at[3], at[4], at[5]});
    return reinterpret_cast<jlong>(open.release());
  });
}

NATIVE(void, feed, jlong stream, jobject data, jintArray layout, jdouble seconds, jobject receiver) {
  guarded(env, [&] {
    stream_at(stream).stream->feed(Borrowed(env, data, layout).sample, seconds);
    hand_over(env, stream_at(stream), receiver);
  });
}

NATIVE(void, reset, jlong stream, jobject receiver) {
  guarded(env, [&] {
    stream_at(stream).stream->reset();
    hand_over(env, stream_at(stream), receiver);
  });
}

NATIVE(void, closeStream, jlong stream) { delete &stream_at(stream); }
