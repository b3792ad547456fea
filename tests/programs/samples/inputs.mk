# The files that the samples in the docs and the help speak of. Each is made when a sample names it.
# PROGRAMS and LESSONS are those folders of the repository.
FIRMWARE := arm-none-eabi-gcc -g -Os -mcpu=cortex-m4 -nostdlib -T firmware.ld
WINDOWS := clang-19 -g --target=x86_64-pc-windows-msvc -c
WINDOWS_LINK := lld-link-19 /debug /nodefaultlib /entry:main
APPLE := clang-19 -g -fno-stack-protector -c
APPLE_LINK := ld64.lld-19 -platform_version macos 13 13 $(PROGRAMS)/formats/system.tbd

# Most of a sample's words are not files.
.DEFAULT: ;

%.c:: $(LESSONS)/%.c ; cp $< $@
firmware.c firmware.ld: ; cp $(PROGRAMS)/$@ $@
home/%: ; mkdir -p $(@D)
lessons/%: ; mkdir -p lessons && cp $(LESSONS)/$* $@

app app2 server: main.c ; gcc -g main.c -o $@
core: server ; gdb -nx -batch -ex 'break parse' -ex run -ex 'gcore core' ./server
vmlinux: net/kernel.c ; gcc -g $< -o $@
one_int.mlrec list.mlrec overflow.mlrec: %.mlrec: ; memlens run $(LESSONS)/$*.c < /dev/null
sizes.mlrec: ; memlens run $(LESSONS)/sizes.cc

firmware.elf: firmware.c firmware.ld ; $(FIRMWARE) $< -o $@
device.elf: device.c firmware.c firmware.ld ; $(FIRMWARE) $< -o $@

old old.so new v1/libapp.so v2/libapp.so: library.cc include/config.h ; mkdir -p $(@D) && g++ -g -shared -fPIC $< -o $@
new.so: library.cc include/config.h ; g++ -g -shared -fPIC -DDEADLINE $< -o $@

libparts.a: ; cp $(PROGRAMS)/formats/*.c . && gcc -g -c first.c second.c && ar rc $@ first.o second.o

parser.obj: main.c ; $(WINDOWS) $< -o $@
app.exe app.pdb &: parser.obj ; $(WINDOWS_LINK) $< /out:app.exe
parser.dll: parser.obj ; $(WINDOWS_LINK) $< /dll /out:$@
stale.dll: parser.obj app.pdb ; $(WINDOWS_LINK) $< /dll /out:$@ && cp app.pdb stale.pdb

mac/%: main.c
	mkdir -p mac && $(APPLE) --target=$*-apple-macos13 $< -o $@.o && $(APPLE_LINK) -arch $* $@.o -o $@
build/app: mac/arm64 ; mkdir -p build && cp $< $@ && dsymutil-19 $@
Tool.app/Contents/MacOS/Tool: mac/arm64 mac/x86_64 ; mkdir -p $(@D) && llvm-lipo-19 -create $^ -output $@

# Under its own name, Cargo would take the manifest for a part of this repository.
cargo: ; cp manifest.toml Cargo.toml
