cmake_minimum_required(VERSION 3.22)
project(edgesift_jni LANGUAGES C CXX)

if(NOT TARGET edgesift::filter)
  set(EDGESIFT_CASCADE OFF CACHE BOOL "The calls go through grpc-java")
  add_subdirectory(../../../../cpp edgesift)
endif()

add_library(edgesift_jni SHARED jni.cpp)
target_link_libraries(edgesift_jni PRIVATE edgesift::filter)
if(NOT ANDROID)
  find_package(JNI REQUIRED COMPONENTS JVM)
  target_include_directories(edgesift_jni PRIVATE ${JNI_INCLUDE_DIRS})
endif()
