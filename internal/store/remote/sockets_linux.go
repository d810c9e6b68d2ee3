package remote

import (
	"sync"

	"golang.org/x/sys/unix"
)

// makeRoomForSockets grows the process's table of descriptors, in the background and in one
// step. Linux doubles it on demand, and each time stops every new connection for some 10 ms.
var makeRoomForSockets = sync.OnceFunc(func() { go touchDescriptor(keptConnections - 1) })

// touchDescriptor opens and closes a descriptor with this number or a higher one. A failure costs only time.
func touchDescriptor(number int) {
	low, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return
	}
	defer unix.Close(low)
	if high, err := unix.FcntlInt(uintptr(low), unix.F_DUPFD_CLOEXEC, number); err == nil {
		unix.Close(high)
	}
}
