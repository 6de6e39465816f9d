// Integrates the system in rates.h from t = 0 to 40, by Rosenbrock's method of second order on steps that grow.
#include <math.h>
#include <stdio.h>

#include "rates.h"

enum { N = 3, STEPS = 20000 };

// Overwrites x with the solution of (1 - h*jacobian) x = x.
static void solve(const double *jacobian, double h, double *x)
{
    double m[N][N];
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < N; ++j) m[i][j] = (i == j) - h * jacobian[N * i + j];
    for (int k = 0; k < N; ++k)
        for (int i = 0; i < N; ++i) {
            const double ratio = i == k ? 0 : m[i][k] / m[k][k];
            for (int j = 0; j < N; ++j) m[i][j] -= ratio * m[k][j];
            x[i] -= ratio * x[k];
        }
    for (int i = 0; i < N; ++i) x[i] /= m[i][i];
}

int main(void)
{
    const double p[] = {0.04, 3e7, 1e4}, damping = 1 + sqrt(0.5);
    double y[N] = {1, 0, 0}, t = 0;
    for (int step = 1; step <= STEPS; ++step) {
        const double h = 40 * pow((double) step / STEPS, 3) - t;
        double jacobian[N * N], first[N], second[N], trial[N];
        rates_gradient(t, y, p, first, jacobian);
        solve(jacobian, damping * h, first);
        for (int i = 0; i < N; ++i) trial[i] = y[i] + h * first[i];
        rates(t + h, trial, p, second);
        for (int i = 0; i < N; ++i) second[i] -= 2 * first[i];
        solve(jacobian, damping * h, second);
        for (int i = 0; i < N; ++i) y[i] += h * (1.5 * first[i] + 0.5 * second[i]);
        t += h;
    }
    printf("%.17g %.17g %.17g\n", y[0], y[1], y[2]);
    return 0;
}
