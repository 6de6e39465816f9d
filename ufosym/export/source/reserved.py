"""Names that C and Fortran have a meaning for. No variable may take a keyword, and no function a library's name."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The header may be read by C++, or by a compiler with GNU's or Microsoft's macros.
C_KEYWORDS = _words("""
    auto break case char const continue default do double else entry enum extern float for goto if inline int long
    register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
    cimag creal uint32_t uint64_t
    DOMAIN HUGE INFINITY MATH_ERREXCEPT MATH_ERRNO MAXFLOAT NAN NULL OVERFLOW PLOSS SING TLOSS UNDERFLOW alignas
    alignof and and_eq asm bitand bitor bool catch char16_t char32_t char8_t class co_await co_return co_yield compl
    concept const_cast consteval constexpr constinit decltype delete double_t dynamic_cast errno explicit export false
    float_t fpclassify friend i386 isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan
    isnormal isunordered linux math_errhandling mutable namespace new noexcept not not_eq nullptr offsetof operator or
    or_eq private protected ptrdiff_t public reinterpret_cast requires signbit size_t static_assert static_cast
    template this thread_local throw true try typeid typename typeof typeof_unqual unix using virtual wchar_t xor
    xor_eq
""")

C_LIBRARY = _words("""
    abort abs cabs calloc carg cbrt ccos ceil cexp cimag clock clog close conj copysign cpow creal csin csqrt ctan div
    drem exit exp10 exp2 expm1 fdim finite fma fmax fmin fprintf free frexp gamma hypot ilogb index j0 j1 jn labs
    ldexp llrint llround log10 log1p log2 logb lrint lround main malloc memcmp memcpy memmove memset modf nan
    nearbyint nextafter nexttoward open printf putchar puts rand read realloc remainder remquo rint round scalb
    scalbln scalbn scanf signal significand sincos sprintf strcmp strcpy strlen system time trunc write y0 y1 yn
""")

FORTRAN_KEYWORDS = _words("""
    bind c_double c_float c_size_t call contains do elemental else end function if implicit int32 int64 integer intent
    iso_c_binding iso_fortran_env module none parameter private public pure real real32 real64 result return size
    subroutine then transfer use aimag any int c_double_complex c_float_complex cmplx iand ieor ior ishft merge reshape
    ibits logical
""")

FORTRAN_LIBRARY = _words("""
    achar adjustl adjustr aimag all allocated alog alog10 amax0 amax1 amin0 amin1 amod anint any associated
    atomic_define atomic_ref bessel_j0 bessel_j1 bessel_jn bessel_y0 bessel_y1 bessel_yn bge bgt bit_size ble blt
    btest cabs ccos ceiling cexp char clog cmplx command_argument_count conjg count cpu_time cshift csin csqrt dabs
    dacos dasin datan datan2 date_and_time dble dcos dcosh ddim dexp digits dim dint dlog dlog10 dmax1 dmin1 dmod
    dnint dot_product dprod dshiftl dshiftr dsign dsin dsinh dsqrt dtan dtanh eoshift epsilon erfc_scaled
    execute_command_line exponent extends_type_of findloc float floor fraction get_command get_command_argument
    get_environment_variable huge hypot iabs iachar iall iand iany ibclr ibits ibset ichar idim idint idnint ieor ifix
    image_index index int ior iparity is_contiguous is_iostat_end is_iostat_eor ishft ishftc isign kind lbound
    lcobound leadz len len_trim lge lgt lle llt log10 logical maskl maskr matmul max max0 max1 maxexponent maxloc
    maxval merge merge_bits min min0 min1 minexponent minloc minval modulo move_alloc mvbits nearest new_line nint
    norm2 not null num_images pack parity popcnt poppar precision present product radix random_number random_seed
    range repeat reshape rrspacing same_type_as scale scan selected_char_kind selected_int_kind selected_real_kind
    set_exponent shape shifta shiftl shiftr sign sngl spacing spread storage_size sum system_clock this_image tiny
    trailz transpose trim ubound ucobound unpack verify
""")
