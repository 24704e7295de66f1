/* A setting of one integer. Its functions are null if this version of its library lacks it. */
struct Setting {
    const char *name;
    int (*get)(void *, int *);
    int (*set)(void *, int);
    int changed;
};

/* Each list ends with a setting that has no name. */
extern const struct Setting cublas_settings[], cusolver_settings[], cusparse_settings[];
