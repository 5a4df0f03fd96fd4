cmake_minimum_required(VERSION 3.22)
project(edgesift LANGUAGES C CXX)

set(ONNXRUNTIME_ROOT "" CACHE PATH "A folder with ONNX Runtime's headers and library")
option(EDGESIFT_CASCADE "Build edgesift::cascade, which needs gRPC" ON)

# As the release archives, conda-forge, the Android archive and the iOS framework lay them out.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED NO_CMAKE_FIND_ROOT_PATH HINTS ${ONNXRUNTIME_ROOT}
  PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session headers Headers)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED NO_CMAKE_FIND_ROOT_PATH HINTS ${ONNXRUNTIME_ROOT}
  PATH_SUFFIXES lib jni/${ANDROID_ABI})

# These two are headers alone, so the build machine's own serve any target. Copies keep its other headers out.
set(host_headers NO_CMAKE_FIND_ROOT_PATH PATHS /usr/include /usr/local/include /opt/homebrew/include)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED ${host_headers})
find_file(STB_IMAGE_WRITE_HEADER stb_image_write.h REQUIRED PATH_SUFFIXES stb ${host_headers})
file(COPY ${JSON_INCLUDE_DIR}/nlohmann ${STB_IMAGE_WRITE_HEADER} DESTINATION ${PROJECT_BINARY_DIR}/headers)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(edgesift_filter STATIC
  src/audio_stream.cpp src/c_filter.cpp src/encoding.cpp src/filter.cpp src/sample.cpp src/video_stream.cpp)
add_library(edgesift::filter ALIAS edgesift_filter)
target_compile_features(edgesift_filter PUBLIC cxx_std_17)
target_include_directories(edgesift_filter PUBLIC include)
target_include_directories(edgesift_filter SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR} ${PROJECT_BINARY_DIR}/headers)
target_link_libraries(edgesift_filter PRIVATE ${ONNXRUNTIME_LIBRARY})

if(EDGESIFT_CASCADE)
  find_package(Protobuf REQUIRED)
  find_package(gRPC CONFIG REQUIRED)
  find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  set(contract ${PROJECT_SOURCE_DIR}/../../proto/edgesift_proto/v1)
  set(stubs inference.pb.cc inference.grpc.pb.cc)
  add_custom_command(OUTPUT ${stubs} DEPENDS ${contract}/inference.proto VERBATIM
    COMMAND ${Protobuf_PROTOC_EXECUTABLE} -I${contract} --cpp_out=. --grpc_out=.
      --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} inference.proto)
  add_library(edgesift_cascade STATIC src/c_cascade.cpp src/cascade.cpp src/channel.cpp src/outbox.cpp ${stubs})
  add_library(edgesift::cascade ALIAS edgesift_cascade)
  target_include_directories(edgesift_cascade SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
  target_link_libraries(edgesift_cascade PUBLIC edgesift_filter PRIVATE gRPC::grpc++ protobuf::libprotobuf)

  if(PROJECT_IS_TOP_LEVEL)
    add_executable(listen examples/listen.cpp)
    target_link_libraries(listen edgesift::cascade)
  endif()
endif()
