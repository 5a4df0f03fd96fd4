# Takes the library as an app does.
cmake_minimum_required(VERSION 3.22)
project(drivers LANGUAGES C CXX)
set(sdk ${PROJECT_SOURCE_DIR}/../../../sdk)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Werror)

add_subdirectory(${sdk}/cpp edgesift)
add_executable(filter_driver driver.c)
target_link_libraries(filter_driver edgesift::filter)

if(EDGESIFT_CASCADE)
  add_executable(driver driver.c)
  target_compile_definitions(driver PRIVATE WITH_CASCADE)
  target_link_libraries(driver edgesift::cascade)
  add_executable(listen ${sdk}/cpp/examples/listen.cpp)
  target_link_libraries(listen edgesift::cascade)
  add_subdirectory(${sdk}/android/src/main/cpp jni)
endif()
