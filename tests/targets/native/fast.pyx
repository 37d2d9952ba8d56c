cdef extern from *:
    """
    static volatile double sink;
    """
    double sink


cdef double harmonic(int count) noexcept:
    global sink
    cdef int at
    for at in range(1, count):
        sink += 1.0 / at
    return sink


class Series:
    def sum_all(self, callback):
        harmonic(200000)
        callback()


def run_series(callback):
    Series().sum_all(callback)
