/* dxc DLL FOLDER: compiles each NAME.ENTRY_POINT.hlsl in the folder with DXC, as wgpu would, and prints the refusals. */
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

/* MinGW has no dxcapi.h. These are the parts of IDxcCompiler3, IDxcOperationResult and IDxcBlob that are needed. */
typedef struct Blob {
    const struct {
        void *query, *add_reference;
        ULONG (*release)(struct Blob *);
        const char *(*bytes)(struct Blob *);
        SIZE_T (*size)(struct Blob *);
    } *methods;
} Blob;

typedef struct Result {
    const struct {
        void *query, *add_reference;
        ULONG (*release)(struct Result *);
        HRESULT (*status)(struct Result *, HRESULT *);
        void *object;
        HRESULT (*errors)(struct Result *, Blob **);
    } *methods;
} Result;

typedef struct {
    const void *bytes;
    SIZE_T size;
    UINT encoding;
} Source;

typedef struct Compiler {
    const struct {
        void *query, *add_reference, *release;
        HRESULT (*compile)(struct Compiler *, const Source *, const wchar_t **, UINT32, void *, const GUID *, Result **);
    } *methods;
} Compiler;

static const GUID COMPILER_CLASS = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID COMPILER = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID RESULT = {0xcedb484a, 0xd4e9, 0x445a, {0xb9, 0x91, 0xca, 0x21, 0xca, 0x15, 0x7d, 0xc2}};

static void require(BOOL holds, const char *failure) {
    if (!holds) {
        fprintf(stderr, "dxc: %s\n", failure);
        exit(2);
    }
}

static BOOL compiles(Compiler *compiler, const WIN32_FIND_DATAW *found) {
    const wchar_t *name = found->cFileName;
    wchar_t entry_point[MAX_PATH];
    require(swscanf(name, L"%*[^.].%l[^.]", entry_point) == 1, "a file's name has no entry point");
    char *text = malloc(found->nFileSizeLow);
    FILE *file = _wfopen(name, L"rb");
    require(text && file && fread(text, found->nFileSizeLow, 1, file) == 1, "a file cannot be read");
    fclose(file);

    const wchar_t *arguments[] = {
        name, L"-E", entry_point, L"-T", L"cs_6_2", L"-HV", L"2018", L"-no-warnings", L"-Ges", L"-enable-16bit-types",
    };
    Source source = {text, found->nFileSizeLow, CP_UTF8};
    Result *result;
    HRESULT status = compiler->methods->compile(compiler, &source, arguments, ARRAYSIZE(arguments), NULL, &RESULT, &result);
    require(SUCCEEDED(status) && SUCCEEDED(result->methods->status(result, &status)), "the compiler gave no result");
    if (FAILED(status)) {
        Blob *errors;
        require(SUCCEEDED(result->methods->errors(result, &errors)), "the compiler gave no reason");
        printf("%ls:\n%.*s\n", name, (int)errors->methods->size(errors), errors->methods->bytes(errors));
        errors->methods->release(errors);
    }
    result->methods->release(result);
    free(text);
    return SUCCEEDED(status);
}

int wmain(int count, wchar_t **arguments) {
    require(count == 3, "the arguments are the DLL and a folder");
    HMODULE library = LoadLibraryExW(arguments[1], NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    require(library != NULL, "the DLL cannot be loaded");
    HRESULT (*create)(const GUID *, const GUID *, Compiler **) = (void *)GetProcAddress(library, "DxcCreateInstance");
    Compiler *compiler;
    require(create && SUCCEEDED(create(&COMPILER_CLASS, &COMPILER, &compiler)), "the DLL has no compiler");

    require(SetCurrentDirectoryW(arguments[2]), "there is no such folder");
    WIN32_FIND_DATAW found;
    HANDLE search = FindFirstFileW(L"*.hlsl", &found);
    require(search != INVALID_HANDLE_VALUE, "the folder has no shader");
    int all = 0, compiled = 0;
    do {
        all += 1;
        compiled += compiles(compiler, &found);
    } while (FindNextFileW(search, &found));
    printf("DXC compiled %d of %d shaders\n", compiled, all);
    return compiled != all;
}
