//go:build !linux

package remote

func makeRoomForSockets() {}
