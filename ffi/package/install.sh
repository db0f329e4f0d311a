#!/bin/sh
# Lays out what cargo built as a C package, which can be moved as a whole.
# Usage: install.sh CARGO_OUTPUT_DIR PREFIX "LIBRARIES THAT THE STATIC LIBRARY NEEDS"
set -eu

# The compiler adds libgcc itself, and under -static there is no shared one.
built=$1 prefix=$2 native_libs=$(echo "$3" | sed 's/-lgcc_s *//g')
here=$(dirname "$0")
root=$here/../..
version=$(sed -n 's/^#define NEARCAST_VERSION "\(.*\)"/\1/p' "$root/include/nearcast.h")
major=${version%%.*}
lib=$prefix/lib
static=libnearcast.a import= run_path='-Wl,-rpath,${libdir} '

install -d "$prefix/include" "$prefix/share/doc/nearcast" "$lib/pkgconfig" "$lib/cmake/nearcast"
# The small library comes with no command.
for program in nearcast.exe nearcast; do
    [ -f "$built/$program" ] && install -d "$prefix/bin" && install -m 755 "$built/$program" "$prefix/bin" && break
done
install -m 644 "$root/include/nearcast.h" "$prefix/include"
install -m 644 "$root"/LICENSE-* "$prefix/share/doc/nearcast"

if [ -f "$built/nearcast.dll" ]; then
    shared=../bin/nearcast.dll static=nearcast_static.lib import=nearcast.lib run_path=
    install -d "$prefix/bin"
    install -m 755 "$built/nearcast.dll" "$prefix/bin"
    install -m 644 "$built/nearcast.dll.lib" "$lib/$import"
    install -m 644 "$built/nearcast.lib" "$lib/$static"
    # That names the C runtime, which is the program's choice.
    native_libs=$(echo "$native_libs" | sed 's| */defaultlib:[a-z]*||g')
elif [ "$(uname)" = Darwin ]; then
    shared=libnearcast.$major.dylib
    install -m 755 "$built/libnearcast.dylib" "$lib/$shared"
    ln -sf "$shared" "$lib/libnearcast.dylib"
    install -m 644 "$built/libnearcast.a" "$lib"
else
    shared=libnearcast.so.$version
    install -m 755 "$built/libnearcast.so" "$lib/$shared"
    ln -sf "$shared" "$lib/libnearcast.so.$major"
    ln -sf "libnearcast.so.$major" "$lib/libnearcast.so"

    install -d "$prefix/share/nearcast"
    install -m 644 "$here"/*.supp "$prefix/share/nearcast"

    # Cargo's archive exports the Rust runtime and the C libraries inside it, which would clash
    # with a program's own copies. One prelinked object can hide them.
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    nm -D --defined-only "$built/libnearcast.so" | awk '{ print $3 }' >"$work/exported"
    sed 's/^/--undefined=/' "$work/exported" >"$work/roots"
    ld -r --gc-sections --force-group-allocation "@$work/roots" -o "$work/nearcast.o" "$built/libnearcast.a"
    objcopy --keep-global-symbols="$work/exported" --strip-unneeded -R .llvmbc -R .llvmcmd "$work/nearcast.o"
    ar crs "$work/libnearcast.a" "$work/nearcast.o"
    install -m 644 "$work/libnearcast.a" "$lib"
fi

fill() {
    sed -e "s|@VERSION@|$version|; s|@MAJOR@|$major|; s|@SHARED@|$shared|; s|@STATIC@|$static|" \
        -e "s|@IMPORT@|$import|; s|@RUN_PATH@|$run_path|; s|@NATIVE_LIBS@|$native_libs|" \
        -e "s|@NATIVE_LIST@|$(echo "$native_libs" | sed 's/  */;/g')|" \
        "$here/$1.in" >"$lib/$2/$1"
    chmod 644 "$lib/$2/$1"
}
fill nearcast.pc pkgconfig
fill nearcast-config.cmake cmake/nearcast
fill nearcast-config-version.cmake cmake/nearcast
