# Cross-compiles for 64-bit Arm Linux with Debian's g++-aarch64-linux-gnu. Header-only libraries are
# the host's; name the folder with Arm builds of fmt, libzip, libpng, libjpeg and libexif in
# CMAKE_PREFIX_PATH, and give the linker the folder with the libraries that they need in -rpath-link.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
# Notes that gcc 10 changed how some arguments are passed.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
