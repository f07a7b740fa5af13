package health

import "testing"

func TestAdvisedQuotaHasRoomAndIsTheSameOnAllMembers(t *testing.T) {
	for size, want := range map[int64]int64{
		6_500_000:  16_000_000,
		8_380_416:  16_000_000,
		8_478_720:  16_000_000,
		20_000_000: 32_000_000,
		30_000_000: 64_000_000,
	} {
		if got := RoomyQuota(8_000_000, size); got != want {
			t.Errorf("for %d bytes the advice is %d, want %d", size, got, want)
		}
	}
}
