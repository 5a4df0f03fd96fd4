# Builds and tests the clients and the microcontroller export on x86-64 Debian 12, as root.
# Needs Node 20 and micromamba. Toolchains go to sdk/.tools, and what is built to sdk/.build.
TOOLS := $(CURDIR)/sdk/.tools
BUILT := $(CURDIR)/sdk/.build
DEBIAN_PACKAGES := chromium clang cmake default-jdk-headless g++ g++-aarch64-linux-gnu gcc-arm-none-eabi libc++-dev \
	libgeronimo-annotation-1.3-spec-java libgoogle-gson-java libgrpc++-dev libgrpc-java libnetty-java \
	libnetty-tcnative-java libnetty-tcnative-jni libnewlib-arm-none-eabi libperfmark-java libprotobuf-dev \
	libprotobuf-java libstb-dev ninja-build nlohmann-json3-dev protobuf-compiler protobuf-compiler-grpc \
	protobuf-compiler-grpc-java-plugin qemu-system-arm qemu-user
CONDA_PACKAGES := onnxruntime-cpp=1.24.2=hc421db2_0_cpu libstdcxx=16.2.0 libgcc=16.2.0 kotlin=2.3.20
ARM_RUNTIME := 1.32.0
TFLITE_MICRO := 0.dev20261023182759
# Debian's Netty has HTTP/2 over TLS only through tcnative, which it seeks under another name than Debian's.
JARS := $(patsubst %,/usr/share/java/%.jar,geronimo-annotation-1.3-spec grpc-api grpc-context grpc-core grpc-netty \
	grpc-protobuf-lite grpc-stub gson guava perfmark-api protobuf \
	$(addprefix netty-,buffer codec codec-http codec-http2 codec-socks common handler handler-proxy resolver \
	tcnative transport transport-native-unix-common))
CLASSPATH = $(BUILT)/stubs/classes$(shell printf ':%s' $(JARS))
CMAKE := cmake --log-level=WARNING -G Ninja -S tests/clients/drivers -DCMAKE_BUILD_TYPE=Release
KOTLIN := $(wildcard sdk/android/src/main/kotlin/edgesift/*.kt tests/clients/drivers/*.kt)

.PHONY: test-clients build-clients native-client arm-client typescript-client

test-clients: build-clients $(VENV)/installed
	$(BIN)/pip install --quiet --constraint requirements/pinned.txt tflite-micro==$(TFLITE_MICRO)
	$(BIN)/pytest -m clients

build-clients: native-client arm-client $(BUILT)/kotlin.jar typescript-client

# conda-forge's runtime needs its own, newer, C++ library, which the programs then find beside it.
native-client: $(TOOLS)/installed
	$(CMAKE) -B $(BUILT)/native -DONNXRUNTIME_ROOT=$(TOOLS)/conda -DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined
	cmake --build $(BUILT)/native

# The runtime crashes on an x86 machine's /proc/cpuinfo, so qemu gets a root with an Arm one.
arm-client: $(TOOLS)/installed
	$(CMAKE) -B $(BUILT)/arm -DONNXRUNTIME_ROOT=$(TOOLS)/conda -DEDGESIFT_CASCADE=OFF \
		-DONNXRUNTIME_LIBRARY=$(TOOLS)/arm/onnxruntime/capi/libonnxruntime.so.1 \
		-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build $(BUILT)/arm
	mkdir -p $(BUILT)/arm/root/proc && ln -sfn /usr/aarch64-linux-gnu/lib $(BUILT)/arm/root/lib
	printf 'processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\n' > $(BUILT)/arm/root/proc/cpuinfo
	mkdir -p $(BUILT)/arm/root/sys/devices/system/cpu
	for name in possible present; do echo 0 > $(BUILT)/arm/root/sys/devices/system/cpu/$$name; done

$(BUILT)/kotlin.jar: $(KOTLIN) proto/edgesift_proto/v1/inference.proto $(TOOLS)/installed
	rm -rf $(BUILT)/stubs && mkdir -p $(BUILT)/stubs
	protoc -Iproto/edgesift_proto/v1 --plugin=protoc-gen-grpc=/usr/bin/grpc_java_plugin \
		--java_out=lite:$(BUILT)/stubs --grpc_out=lite:$(BUILT)/stubs inference.proto
	javac -nowarn -cp $(CLASSPATH) -d $(BUILT)/stubs/classes $(BUILT)/stubs/edgesift/v1/*.java
	$(TOOLS)/conda/libexec/kotlin/bin/kotlinc -Werror -include-runtime -cp $(CLASSPATH) -d $@ $(KOTLIN)
	cp /usr/lib/x86_64-linux-gnu/jni/libnetty-tcnative.so $(BUILT)/stubs/libnetty_tcnative.so
	echo "-cp $@:$(CLASSPATH) -Djava.library.path=$(BUILT)/native/jni:$(BUILT)/stubs" > $(BUILT)/java-options

typescript-client: sdk/typescript/node_modules/.package-lock.json
	npm --prefix sdk/typescript run --silent build

sdk/typescript/node_modules/.package-lock.json: sdk/typescript/package-lock.json
	npm --prefix sdk/typescript ci --ignore-scripts

$(TOOLS)/installed: sdk/clients.mk | $(VENV)/installed
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $(DEBIAN_PACKAGES) > /dev/null
	rm -rf $(TOOLS)
	micromamba create --quiet --yes --no-deps --channel conda-forge --prefix $(TOOLS)/conda $(CONDA_PACKAGES)
	$(BIN)/pip install --quiet --no-deps --only-binary :all: --platform manylinux_2_28_aarch64 --target $(TOOLS)/arm \
		onnxruntime==$(ARM_RUNTIME)
	ln -s libonnxruntime.so.$(ARM_RUNTIME) $(TOOLS)/arm/onnxruntime/capi/libonnxruntime.so.1
	touch $@
