/* Learns to balance a pole on a cart with a loop and a loss of its own: REINFORCE (Williams, 1992).
 * The network gives the logit of pushing right. After each episode, every action is made likelier
 * in proportion to how much better than usual things went after it. */
#include <math.h>
#include <mlcore/mlcore.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_STEPS = 500, MOST_EPISODES = 3000, WINS_IN_A_ROW = 20 };
enum { PLACE, SPEED, ANGLE, SPIN, STATE_SIZE };

typedef struct {
    float states[MOST_STEPS + 1][STATE_SIZE];
    float pushed_right[MOST_STEPS];
    int steps;
} episode;

/* The cart of Barto, Sutton and Anderson (1983), 20 ms later. Returns whether the pole is still up.
 */
static int simulate(float *next, const float *now, int right) {
    const float mass = 1.1F, pole_mass = 0.1F, half_length = 0.5F, tick = 0.02F;
    const float sine = sinf(now[ANGLE]), cosine = cosf(now[ANGLE]);
    const float push =
        ((right ? 10.0F : -10.0F) + pole_mass * half_length * now[SPIN] * now[SPIN] * sine) / mass;
    const float turn = (9.8F * sine - cosine * push) /
                       (half_length * (4.0F / 3 - pole_mass * cosine * cosine / mass));
    next[PLACE] = now[PLACE] + tick * now[SPEED];
    next[SPEED] = now[SPEED] + tick * (push - pole_mass * half_length * turn * cosine / mass);
    next[ANGLE] = now[ANGLE] + tick * now[SPIN];
    next[SPIN] = now[SPIN] + tick * turn;
    return fabsf(next[PLACE]) < 2.4F && fabsf(next[ANGLE]) < 0.21F;
}

static float sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

static mlc_status play(mlc_model *policy, episode *game, mlc_error *error) {
    for (int i = 0; i < STATE_SIZE; i++)
        game->states[0][i] = (float)(drand48() - 0.5) / 10;
    int up = 1;
    for (game->steps = 0; up && game->steps < MOST_STEPS; game->steps++) {
        float logit = 0, *now = game->states[game->steps];
        const mlc_array x = mlc_matrix_f32(now, 1, STATE_SIZE), y = mlc_vector_f32(&logit, 1);
        const mlc_status status = mlc_model_forward(policy, &x, 0, &y, error);
        if (status)
            return status;
        const int right = drand48() < sigmoid(logit);
        game->pushed_right[game->steps] = (float)right;
        up = simulate(game->states[game->steps + 1], now, right);
    }
    return MLC_OK;
}

/* The loss is -advantage * ln P(action), whose gradient in the logit is advantage * (P(right) -
 * action). An action's advantage is its discounted share of the fall, less the episode's mean. */
static int learn(mlc_model *policy, const episode *game, mlc_error *error) {
    float values[MOST_STEPS] = {0}, blame[MOST_STEPS], mean = 0;
    const int steps = game->steps;
    const mlc_array x = mlc_matrix_f32(*game->states, steps, STATE_SIZE),
                    y = mlc_vector_f32(values, steps);
    if (mlc_model_forward(policy, &x, 1, &y, error))
        return 1;
    for (int t = 0; t < steps; t++) {
        blame[t] = powf(0.99F, (float)(steps - t));
        mean += blame[t] / (float)steps;
    }
    for (int t = 0; t < steps; t++)
        values[t] = (mean - blame[t]) * (sigmoid(values[t]) - game->pushed_right[t]);
    return mlc_model_backward(policy, &y, NULL, error) || mlc_model_step(policy, error);
}

int main(void) {
    static episode game;
    mlc_error error;
    mlc_model *policy = NULL;
    int failed = mlc_model_new(&policy, "network", "optimizer=adam learning_rate=0.01", &error) ||
                 mlc_model_add(policy, "dense", "units=32 activation=tanh", &error) ||
                 mlc_model_add(policy, "dense", "units=1", &error) ||
                 mlc_model_build(policy, 1, &(int64_t){STATE_SIZE}, &error);
    int played = 0, wins = 0;
    srand48(1);
    while (!failed && wins < WINS_IN_A_ROW && played++ < MOST_EPISODES) {
        failed = play(policy, &game, &error) ||
                 (game.steps < MOST_STEPS && learn(policy, &game, &error));
        wins = game.steps == MOST_STEPS ? wins + 1 : 0;
        if (played % 25 == 0)
            printf("episode %4d: up for %d steps\n", played, game.steps);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else if (wins == WINS_IN_A_ROW)
        printf("Balanced for %d steps, %d times in a row, by episode %d.\n", MOST_STEPS, wins,
               played);
    mlc_model_free(policy);
    return wins < WINS_IN_A_ROW;
}
