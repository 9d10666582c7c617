#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// EVOLVE-BLOCK-START
long count_primes(long n) {
    long count = 0;
    for (long candidate = 2; candidate < n; candidate++) {
        long divisor = 2;
        while (divisor * divisor <= candidate && candidate % divisor != 0) divisor++;
        count += divisor * divisor > candidate;
    }
    return count;
}
// EVOLVE-BLOCK-END

int main(int argc, char **argv) {
    printf("%ld\n", count_primes(atol(argv[1])));
    return 0;
}
